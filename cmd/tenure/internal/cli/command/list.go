package command

import (
	"iter"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
)

// PrintList prints items, and says so if that makes an empty table.
func PrintList[T proto.Message](cmd *cobra.Command, format output.Format, view output.View[T], items iter.Seq2[T, error]) error {
	count, err := output.NewPrinter(cmd.OutOrStdout(), format, view).List(items)
	if err == nil && count == 0 && format == output.Table {
		Note(cmd, "no %s found", view.Plural)
	}
	return err
}

// Collect reads a list to its end.
func Collect[T any](items iter.Seq2[T, error]) ([]T, error) {
	var all []T
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}

// ItemsOf gives a slice the form of a paged list.
func ItemsOf[T proto.Message](items []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}
