package fights

import "fmt"

// shape is something that writers do to an object, and what must be reported of it.
type shape struct {
	kind, name string // the name is "web" if empty
	// round is called several times, from 0.
	round func(s stage, i int)
	want  string // as summarize writes it, or empty for no fight
}

const rounds = 6

func containers(list string) string { return "spec: {template: {spec: {containers: " + list + "}}}" }

// fightShapes follow fights that have been reported in public.
var fightShapes = map[string]shape{
	"a sync tool resets the replicas of an autoscaler": {kind: "Deployment", round: func(s stage, i int) {
		if i == 0 {
			s.other("HorizontalPodAutoscaler", "web").apply("helm", "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: 3, maxReplicas: 5}")
		}
		s.apply("gitops", "spec: {replicas: 2}")
		s.await("replicas:3 revisionHistoryLimit")
	}, want: "OVERWRITTEN spec.replicas by [gitops kube-controller-manager] = [2 3]"},

	"a chart sets the rules of an aggregated role": {kind: "ClusterRole", round: func(s stage, i int) {
		if i == 0 {
			s.other("ClusterRole", "part").apply("helm", `{metadata: {labels: {part: web}}, rules: [{nonResourceURLs: [/a], verbs: [get]}]}`)
		}
		s.apply("helm", `{aggregationRule: {clusterRoleSelectors: [{matchLabels: {part: web}}]}, rules: [{nonResourceURLs: [/b], verbs: [get]}]}`)
		s.await("[/a]")
	}, want: `OVERWRITTEN rules by [clusterrole-aggregation-controller helm] = [[{"nonResourceURLs":["/a"],"verbs":["get"]}] [{"nonResourceURLs":["/b"],"verbs":["get"]}]]`},

	"a pruner deletes what the cluster publishes": {kind: "ConfigMap", name: "kube-root-ca.crt", round: func(s stage, _ int) {
		s.await("BEGIN CERTIFICATE")
		s.delete()
	}, want: "RECREATED (object) by [kube-controller-manager (unknown)] = [(absent) (present)]"},

	"two operators set several keys": {kind: "ConfigMap", round: func(s stage, _ int) {
		s.patch("east", "{data: {mode: a}, metadata: {annotations: {sum: one}}}")
		s.patch("west", "{data: {mode: b}, metadata: {annotations: {sum: two}}}")
	}, want: "OVERWRITTEN data.mode+1 by [east west] = [a b]"},

	"an operator removes the annotation of a load balancer": {kind: "Service", round: func(s stage, _ int) {
		s.patch("cloud", "metadata: {annotations: {example.com/zone: eu}}")
		s.patch("operator", "metadata: {annotations: null}")
	}, want: "OVERWRITTEN metadata.annotations[example.com/zone] by [cloud (unknown)] = [(absent) eu]"},

	"two tools claim an object by one label": {kind: "Service", round: func(s stage, _ int) {
		s.apply("blue", "metadata: {labels: {owner: blue}}")
		s.apply("green", "metadata: {labels: {owner: green}}")
	}, want: "OVERWRITTEN metadata.labels.owner by [blue green] = [blue green]"},

	"an image updater is overruled": {kind: "Deployment", round: func(s stage, _ int) {
		s.patch("updater", containers(`[{name: app, image: "app:2"}]`))
		s.make("gitops")
	}, want: "OVERWRITTEN spec.template.spec.containers[name=app].image by [gitops updater] = [app:1 app:2]"},

	"an injected sidecar is taken out": {kind: "Deployment", round: func(s stage, _ int) {
		s.patch("injector", containers(`[{name: proxy, image: "proxy:1"}]`))
		s.patch("operator", containers(`[{name: proxy, $patch: delete}]`))
	}, want: "OVERWRITTEN spec.template.spec.containers[name=proxy].image+4 by [injector (unknown)] = [(absent) proxy:1]"},

	"a pull secret is added to a list that a chart owns": {kind: "ServiceAccount", round: func(s stage, _ int) {
		s.apply("chart", "imagePullSecrets: [{name: own}]")
		s.patch("registry", "imagePullSecrets: [{name: own}, {name: added}]")
	}, want: "OVERWRITTEN imagePullSecrets[name=added].name by [chart registry] = [(absent) added]"},

	"two writers sort a list differently": {kind: "Widget", round: func(s stage, _ int) {
		s.apply("gitops", "spec: {metrics: [{type: memory}, {type: cpu}]}")
		s.patch("sorter", "spec: {metrics: [{type: cpu}, {type: memory}]}")
	}, want: "OVERWRITTEN spec.metrics by [gitops sorter] = [[type=cpu type=memory] [type=memory type=cpu]]"},

	"two ingress controllers publish their addresses": {kind: "Ingress", round: func(s stage, _ int) {
		s.patch("inner", "status: {loadBalancer: {ingress: [{ip: 10.0.0.1}]}}", "status")
		s.patch("outer", "status: {loadBalancer: {ingress: [{ip: 10.0.0.2}]}}", "status")
	}, want: `OVERWRITTEN status.loadBalancer.ingress by [inner outer] = [[{"ip":"10.0.0.1"}] [{"ip":"10.0.0.2"}]]`},

	"two controllers set a condition, with new timestamps": {kind: "Widget", round: func(s stage, i int) {
		s.patch("ours", fmt.Sprintf(`status: {conditions: [{type: Ready, status: "True", reason: Done, since: a%d}]}`, i), "status")
		s.patch("theirs", fmt.Sprintf(`status: {conditions: [{type: Ready, status: "False", reason: Pending, since: b%d}]}`, i), "status")
	}, want: "OVERWRITTEN status.conditions[type=Ready].status+1 by [ours theirs] = [False True]"},

	"a new key is made each time that a chart resets it": {kind: "Secret", round: func(s stage, i int) {
		s.patch("issuer", fmt.Sprintf("stringData: {key: new-%d}", i))
		s.apply("chart", "data: {key: b2xk}")
	}, want: "OVERWRITTEN data.key by [chart issuer] = []"},

	"a finalizer is added and removed": {kind: "ConfigMap", round: func(s stage, _ int) {
		s.patch("backup", "metadata: {finalizers: [example.com/keep]}")
		s.patch("operator", `[{op: remove, path: /metadata/finalizers}]`)
	}, want: "OVERWRITTEN metadata.finalizers[example.com/keep] by [backup (unknown)] = [(absent) example.com/keep]"},

	"two copies of one program disagree": {kind: "ConfigMap", round: func(s stage, _ int) {
		for range 3 {
			s.patch("manager", "data: {version: old}")
			s.patch("manager", "data: {version: new}")
		}
	}, want: "FLAPPING data.version by [manager] = [new old]"},

	// This one is missed, since a rollout looks the same.
	"two copies of one program disagree on a count": {kind: "Widget", round: func(s stage, _ int) {
		s.patch("manager", "status: {ready: 1}", "status")
		s.patch("manager", "status: {ready: 2}", "status")
	}},
}

// innocentShapes are no fights. Those with a want are reported all the same.
var innocentShapes = map[string]shape{
	"a counter that two writers raise": {kind: "Widget", round: func(s stage, i int) {
		s.patch("east", fmt.Sprint("spec: {count: ", 2*i, "}"))
		s.patch("west", fmt.Sprint("spec: {count: ", 2*i+1, "}"))
	}},
	"a timestamp": {kind: "ConfigMap", round: func(s stage, i int) {
		s.patch("sync", fmt.Sprintf(`metadata: {annotations: {synced: "2026-01-01T00:00:0%dZ"}}`, i))
	}},
	"heartbeats of two peers": {kind: "Widget", round: func(s stage, i int) {
		s.patch("east", fmt.Sprint("status: {peers: {east: t", i, "}}"), "status")
		s.patch("west", fmt.Sprint("status: {peers: {west: t", i, "}}"), "status")
	}},
	"rollouts": {kind: "Deployment", round: func(s stage, i int) {
		s.patch("pipeline", containers(fmt.Sprintf(`[{name: app, image: "app:%d"}]`, i+2)))
		s.await(fmt.Sprintf("revision:%d", i+2))
	}},
	"a rollout and its rollback": {kind: "Deployment", round: func(s stage, i int) {
		if i < 3 {
			s.patch([]string{"pipeline", "kubectl"}[i%2], containers(fmt.Sprintf(`[{name: app, image: "app:%d"}]`, 2-i%2)))
		}
	}},
	"one handover": {kind: "ConfigMap", round: func(s stage, i int) {
		owner := []string{"old", "new"}[2*i/rounds]
		s.apply(owner, fmt.Sprintf("data: {owner: %s, step: s%d}", owner, i%3))
	}},
	"an autoscaler goes up and down": {kind: "Deployment", round: func(s stage, _ int) {
		for _, replicas := range []int{2, 3, 2, 3} {
			s.patch("autoscaler", fmt.Sprint("spec: {replicas: ", replicas, "}"), "scale")
		}
	}},
	"an autoscaler goes to zero and back": {kind: "Deployment", round: func(s stage, i int) {
		if i == 0 {
			s.patch("kubectl", "spec: {replicas: 2}")
		}
		for _, replicas := range []int{1, 2, 1, 2, 1, 2, 1, 0} {
			s.patch("autoscaler", fmt.Sprint("spec: {replicas: ", replicas, "}"), "scale")
		}
	}},
	"two writers on different fields": {kind: "ConfigMap", round: func(s stage, i int) {
		s.apply("east", fmt.Sprint("data: {east: e", i%3, "}"))
		s.apply("west", fmt.Sprint("data: {west: w", i%3, "}"))
	}},
	"two writers that agree": {kind: "ConfigMap", round: func(s stage, i int) {
		s.apply("east", fmt.Sprint("data: {mode: m", i, "}"))
		s.apply("west", fmt.Sprint("data: {mode: m", i, "}"))
	}},
	"a status lists the job of the moment": {kind: "Widget", round: func(s stage, i int) {
		s.patch("cron", fmt.Sprint("status: {active: [job-", i, "]}"), "status")
		s.patch("cron", "status: {active: null}", "status")
	}},
	"a count in a status is left out at zero": {kind: "Widget", round: func(s stage, _ int) {
		s.patch("controller", "status: {unavailable: 1}", "status")
		s.patch("controller", "status: {unavailable: null}", "status")
	}},
	"writers add and remove finalizers of their own": {kind: "ConfigMap", round: func(s stage, i int) {
		s.apply("setup", "metadata: {finalizers: [example.com/one, example.com/two]}")
		s.apply(fmt.Sprint("user-", i), fmt.Sprint("metadata: {finalizers: [example.com/user-", i, "]}"))
		s.apply(fmt.Sprint("user-", i), "{}")
	}},
	"two controllers take each new spec through its phases": {kind: "Widget", round: func(s stage, i int) {
		s.patch("kubectl", fmt.Sprint("spec: {size: ", i+2, "}"))
		s.patch("scheduler", "status: {phase: Pending}", "status")
		s.patch("agent", "status: {phase: Ready}", "status")
	}},
	"an object is replaced twice": {kind: "ConfigMap", round: func(s stage, i int) {
		if i < 2 {
			s.delete()
			s.make("setup")
		}
	}},

	"a controller clears each request that a user makes": {kind: "Widget", round: func(s stage, _ int) {
		s.patch("kubectl", "metadata: {annotations: {refresh: now}}")
		s.patch("controller", "metadata: {annotations: {refresh: null}}")
	}, want: "OVERWRITTEN metadata.annotations.refresh by [kubectl (unknown)] = [(absent) now]"},
	"a controller marks an object while it works": {kind: "Widget", round: func(s stage, _ int) {
		s.patch("controller", "metadata: {labels: {busy: very}}")
		s.patch("controller", "metadata: {labels: {busy: null}}")
	}, want: "OVERWRITTEN metadata.labels.busy by [controller (unknown)] = [(absent) very]"},
}
