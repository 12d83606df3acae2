// Package kubeconfig has the flags with which a command finds a Kubernetes cluster.
package kubeconfig

import (
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
)

// Flags name a cluster as kubectl's do.
type Flags struct{ path, context string }

// Add gives cmd the flags --kubeconfig and --context.
func (f *Flags) Add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.path, "kubeconfig", "", "the kubeconfig file (default: KUBECONFIG, ~/.kube/config, or the pod's service account)")
	cmd.Flags().StringVar(&f.context, "context", "", "the kubeconfig context (default: the current one)")
}

// Load follows kubectl's rules, which end with the service account of the pod that it runs in.
func (f *Flags) Load(userAgent string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.path
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: f.context}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, command.Usagef("no Kubernetes cluster is configured; give --kubeconfig or --context, set KUBECONFIG, or run in a pod")
	} else if err != nil {
		return nil, command.Usagef("cannot use the kubeconfig: %w", err)
	}
	config.UserAgent = userAgent
	return config, nil
}
