#!/bin/sh
# The entrypoint of the official image of the client, which docker:dind is built on.
exec "$@"
