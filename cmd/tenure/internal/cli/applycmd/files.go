package applycmd

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/manifest"
)

// fileFlags say which files a command takes, and how.
type fileFlags struct {
	cmd                    *cobra.Command
	paths                  []string
	recursive, ignoreEtags bool
	set                    string
	prune                  bool
}

func addFileFlags(cmd *cobra.Command) *fileFlags {
	f := &fileFlags{cmd: cmd}
	cmd.Args, cmd.ValidArgsFunction = command.NoArgs, cobra.NoFileCompletions
	cmd.Flags().StringArrayVarP(&f.paths, "filename", "f", nil, "a file, a directory, or - for stdin; may be repeated (required)")
	cmd.Flags().BoolVarP(&f.recursive, "recursive", "R", false, "also read the directories below those of --filename")
	cmd.Flags().BoolVar(&f.ignoreEtags, "ignore-etags", false, "take a document even if its etag is stale")
	return f
}

func (f *fileFlags) addSetFlags() {
	f.cmd.Flags().StringVar(&f.set, "set", "", "the set that the documents belong to")
	f.cmd.Flags().BoolVar(&f.prune, "prune", false, "delete what is in --set and not in the files")
}

// setToPrune is empty if nothing is to be pruned.
func (f *fileFlags) setToPrune() string {
	if !f.prune {
		return ""
	}
	return f.set
}

// run makes the command read its files, and pass them to work.
func (f *fileFlags) run(work func(*agentclient.Client, *manifest.Set) error) {
	conn := command.AddConnectionFlags(f.cmd)
	f.cmd.RunE = func(*cobra.Command, []string) error {
		if err := f.check(); err != nil {
			return err
		}
		resources, err := f.read()
		if err != nil {
			return err
		}
		if err := f.amend(resources); err != nil {
			return err
		}
		return conn.Use(func(client *agentclient.Client) error { return work(client, resources) })
	}
}

func (f *fileFlags) check() error {
	switch {
	case len(f.paths) == 0:
		return command.Usagef("name what to %s with -f FILE, -f DIR or -f -", f.cmd.Name())
	case f.set == "" && f.prune:
		return command.Usagef("--prune needs --set, which says what may be deleted; give the set's name")
	case f.set == "" && f.cmd.Flags().Changed("set"):
		return command.Usagef("--set is empty; give the set's name, or leave it out")
	default:
		return api.ValidateText("--set", f.set, api.MaxNameBytes)
	}
}

func (f *fileFlags) read() (*manifest.Set, error) {
	read := manifest.Read
	if f.recursive {
		read = manifest.ReadTree
	}
	resources, err := read(f.paths, f.cmd.InOrStdin())
	if err != nil {
		return nil, command.UsageError(err)
	}
	for _, warning := range resources.Warnings() {
		command.Warnf(f.cmd, "%s", warning)
	}
	named := func(dir string) bool {
		return slices.ContainsFunc(f.paths, func(path string) bool { return filepath.Clean(path) == dir })
	}
	unread := slices.DeleteFunc(resources.Unread, named)
	switch where := strings.Join(f.paths, ", "); {
	case resources.Documents == 0 && len(unread) > 0 && !f.recursive:
		return nil, command.Usagef("found no documents in %s; give -R to read the directories below", where)
	case resources.Documents == 0:
		return nil, command.Usagef("found no documents in %s; a directory's files must end in .yaml, .yml or .json", where)
	case f.prune && len(resources.Agents)+len(resources.Policies) == 0:
		return nil, command.Usagef("found no policy and no agent in %s, so --prune would delete the whole set; to do that, use 'tenure delete -f'", where)
	case f.prune && len(unread) > 0:
		// A forgotten -R must not delete all that was applied with it.
		return nil, command.Usagef("%s was not read, so --prune would delete what it holds; give -R, or name each file or linked directory with -f", unread[0])
	}
	return resources, nil
}

// amend puts the documents into the set, and drops their etags if they are to be ignored.
func (f *fileFlags) amend(resources *manifest.Set) error {
	amend := func(place manifest.Place, etag *string, set **string) error {
		if f.ignoreEtags {
			*etag = ""
		}
		if f.set == "" {
			return nil
		}
		if *set != nil && **set != f.set {
			return command.Usagef("%s: set is %q, and --set is %q; leave one of them out", place, **set, f.set)
		}
		*set = &f.set
		return nil
	}
	for _, agent := range resources.Agents {
		if err := amend(agent.Place, &agent.Resource.Etag, &agent.Resource.Set); err != nil {
			return err
		}
	}
	for _, policy := range resources.Policies {
		if err := amend(policy.Place, &policy.Resource.Etag, &policy.Resource.Set); err != nil {
			return err
		}
	}
	return nil
}
