package main

import (
	"testing"

	"github.com/tenure-cp/tenure/agentclient/kube/internal/quotes"
)

func TestManualQuotesTheExample(t *testing.T) { quotes.Check(t, "kubernetes.md", "syncer.go") }
