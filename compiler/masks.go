package compiler

import (
	"maps"

	"github.com/drone/drone-go/drone"
)

// Masks lists the values that no log may show.
func (in Input) Masks() []string {
	var masks []string
	for secret := range maps.Values(in.Secrets) {
		masks = append(masks, secret.Value)
	}
	for _, v := range in.Variables {
		if v.Masked {
			masks = append(masks, v.Value)
		}
	}
	if in.Netrc != nil {
		masks = append(masks, credential(in.Netrc))
	}
	registries, _ := in.registries()
	for _, r := range registries {
		masks = append(masks, r.Password)
	}
	return distinct(masks)
}

// credential returns the secret half of a netrc. GitHub and Gitea take the token as the login.
// Elsewhere the login is a common word, such as drone, which must not be masked.
func credential(netrc *drone.Netrc) string {
	if netrc.Password == "" || netrc.Password == "x-oauth-basic" {
		return netrc.Login
	}
	return netrc.Password
}
