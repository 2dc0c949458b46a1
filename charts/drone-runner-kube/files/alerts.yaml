# Prometheus alert rules. Each selector holds a matcher that any job passes; the
# chart narrows it to its own release.
groups:
  - name: drone-runner-kube
    rules:
      - alert: DroneRunnerAbsent
        expr: absent(drone_runner_capacity{job!=""})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No Drone runner answers.
          description: Builds stay pending. Look at the runner's pods and their logs.

      - alert: DroneRunnerAPIErrors
        expr: sum by (namespace, job, api) (increase(drone_runner_api_errors_total{job!="",code=~"0|401|429|5.."}[5m])) > 2
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The runner's requests to the {{ $labels.api }} API keep failing.
          description: Run "drone-runner-kube doctor" in the runner's pod.

      - alert: DroneRunnerAtCapacity
        expr: min by (namespace, job) (drone_runner_full{job!=""}) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Every runner is full, so new stages wait.
          description: Raise DRONE_RUNNER_CAPACITY or add a replica. If many stages wait for a quota or their repository, raise DRONE_RUNNER_MAX_WAITING.

      - alert: DroneRunnerSlowScheduling
        expr: histogram_quantile(0.9, sum by (namespace, job, le) (rate(drone_runner_pod_schedule_seconds_bucket{job!=""}[15m]))) > 120
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: One build pod in ten waits more than two minutes for a node.
          description: Add nodes, or lower the requests that steps do not use.

      - alert: DroneRunnerLosingStages
        expr: |
          sum by (namespace, job, reason) (increase(drone_runner_stages_total{job!="",result!="handed_over",
            reason=~"evicted|drained|preempted|node_lost|unschedulable|rejected|quota|cluster|extension"}[30m])) >= 3
          or sum by (namespace, job, reason) (increase(drone_runner_stages_total{job!="",reason="invalid_policy"}[30m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Stages keep ending as {{ $labels.reason }}, which is no failure of their steps.
          description: Each stage's error names the cause and the cure. For invalid_policy, so does "drone-runner-kube doctor".

      - alert: DroneRunnerFailureBurst
        expr: sum by (namespace, job, reason) (increase(drone_runner_stages_total{job!="",reason=~"refused|unconfinable|image_pull"}[15m])) >= 5
        labels:
          severity: warning
        annotations:
          summary: Many stages have ended as {{ $labels.reason }} in a short time.
          description: So many point to a new admission rule, or to a registry that is down or limits pulls. Each stage's error has the cluster's words.

      - alert: DroneRunnerQuotaWait
        expr: max by (namespace, job) (drone_runner_quota_wait_seconds{job!=""}) > 600
        labels:
          severity: warning
        annotations:
          summary: A stage has waited more than ten minutes for a ResourceQuota.
          description: Its log names the quota. Raise that, or find unused requests with "drone-runner-kube report".

      - alert: DroneRunnerNodeWait
        expr: max by (namespace, job) (drone_runner_node_wait_seconds{job!=""}) > 600
        labels:
          severity: warning
        annotations:
          summary: A stage has waited more than ten minutes for a node.
          description: Its log has the scheduler's reason. Add nodes, or find unused requests with "drone-runner-kube report".

      - alert: DroneRunnerOrphans
        expr: sum by (namespace, job) (increase(drone_runner_orphans_removed_total{job!=""}[1h])) >= 3
        labels:
          severity: warning
        annotations:
          summary: Build pods keep being left without a runner.
          description: Look for restarts of the runner's pods, and for their cause.
