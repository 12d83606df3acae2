package agentclient

import (
	"context"
	"iter"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// ClaimFilter selects the claims that match all of its fields. An empty field means any.
type ClaimFilter struct {
	Agent     string
	MemberUID string
	State     tenurev1.Claim_State // FREE claims appear only if State or Reason asks for them
	Reason    tenurev1.Claim_Reason
	Cluster   string
	Group     string // "core" selects the empty group
	Kind      string
	Namespace string
	Policy    PolicyName // the owning policy
	Pending   *bool      // if set, only claims that wait for their policy's config, or that do not
	Reported  *bool      // if set, only objects that are reported to exist, or that are not

	NameContains string // part of the object's name, in any letter case
	Aspect       string
	PlainOnly    bool // leaves out the claims on slots, and those on aspects unless Aspect names one
}

// GetClaim returns an object's claim as of now, which is FREE if the object is unknown.
func (c *Client) GetClaim(ctx context.Context, object Object) (*tenurev1.Claim, error) {
	if err := object.Validate(); err != nil {
		return nil, err
	}
	reply, err := read(ctx, c, c.claims.GetClaim, &tenurev1.GetClaimRequest{Object: object.Proto()})
	return reply.GetClaim(), err
}

// QueuePlace returns an object's claim, and a member's place in its queue: from 1, or 0 if it does not wait.
func (c *Client) QueuePlace(ctx context.Context, object Object, memberUID string) (claim *tenurev1.Claim, place int, err error) {
	if err := object.Validate(); err != nil {
		return nil, 0, err
	}
	reply, err := read(ctx, c, c.claims.GetClaim, &tenurev1.GetClaimRequest{Object: object.Proto(), WaiterUid: memberUID})
	return reply.GetClaim(), int(reply.GetPlace()), err
}

// Check reports whether a live member holds the object with this token now.
func (c *Client) Check(ctx context.Context, object Object, token int64) (bool, error) {
	if err := object.Validate(); err != nil {
		return false, err
	}
	reply, err := read(ctx, c, c.claims.CheckToken, &tenurev1.CheckTokenRequest{Object: object.Proto(), Token: token})
	return reply.GetValid(), err
}

// ListClaims yields the claims that match, fetching pages as it goes. An error ends the sequence.
func (c *Client) ListClaims(ctx context.Context, filter ClaimFilter) iter.Seq2[*tenurev1.Claim, error] {
	return pages(func(token string) ([]*tenurev1.Claim, string, error) {
		reply, err := read(ctx, c, c.claims.ListClaims, &tenurev1.ListClaimsRequest{
			Agent: filter.Agent, MemberUid: filter.MemberUID, State: filter.State, Reason: filter.Reason,
			Cluster: filter.Cluster, Group: filter.Group, Kind: filter.Kind, Namespace: filter.Namespace,
			Policy: filter.Policy.Proto(), Pending: filter.Pending, Reported: filter.Reported, NameContains: filter.NameContains,
			Aspect: filter.Aspect, WithAspects: !filter.PlainOnly, WithSlots: !filter.PlainOnly, PageSize: api.MaxPageSize, PageToken: token,
		})
		return reply.GetClaims(), reply.GetNextPageToken(), err
	})
}

// MemberFilter selects the members that match all of its fields. An empty field means any.
type MemberFilter struct {
	Agent string
}

// ListMembers yields the members that match, recently dead ones too. An error ends the sequence.
func (c *Client) ListMembers(ctx context.Context, filter MemberFilter) iter.Seq2[*tenurev1.Member, error] {
	return pages(func(token string) ([]*tenurev1.Member, string, error) {
		reply, err := read(ctx, c, c.members.ListMembers, &tenurev1.ListMembersRequest{Agent: filter.Agent, PageSize: api.MaxPageSize, PageToken: token})
		return reply.GetMembers(), reply.GetNextPageToken(), err
	})
}

// ListAgents yields all agents in order of name. An error ends the sequence.
func (c *Client) ListAgents(ctx context.Context) iter.Seq2[*tenurev1.Agent, error] {
	return pages(func(token string) ([]*tenurev1.Agent, string, error) {
		reply, err := read(ctx, c, c.agents.ListAgents, &tenurev1.ListAgentsRequest{PageSize: api.MaxPageSize, PageToken: token})
		return reply.GetAgents(), reply.GetNextPageToken(), err
	})
}

// GetAgent returns an agent, or [ErrNotFound].
func (c *Client) GetAgent(ctx context.Context, name string) (*tenurev1.Agent, error) {
	reply, err := read(ctx, c, c.agents.GetAgent, &tenurev1.GetAgentRequest{Name: name})
	return reply.GetAgent(), err
}

// Status sums up the store. It lists the named agents, with their members' shares, or else the 100 most notable.
func (c *Client) Status(ctx context.Context, agents ...string) (*tenurev1.Status, error) {
	reply, err := read(ctx, c, tenurev1.NewStoreServiceClient(c.conn).GetStatus, &tenurev1.GetStatusRequest{Agents: agents, WithAspects: true})
	return reply.GetStatus(), err
}

// ConflictFilter selects the conflicts that match all of its fields. An empty field means any.
type ConflictFilter struct {
	Agent  string // the owner, or the agent that was refused
	Object Object
}

// ListConflicts yields the refusals that match. An error ends the sequence.
func (c *Client) ListConflicts(ctx context.Context, filter ConflictFilter) iter.Seq2[*tenurev1.Conflict, error] {
	var object *tenurev1.Object
	if filter.Object != (Object{}) {
		object = filter.Object.Proto()
	}
	return pages(func(token string) ([]*tenurev1.Conflict, string, error) {
		reply, err := read(ctx, c, c.claims.ListConflicts, &tenurev1.ListConflictsRequest{
			Agent: filter.Agent, Object: object, WithAspects: true, PageSize: api.MaxPageSize, PageToken: token,
		})
		return reply.GetConflicts(), reply.GetNextPageToken(), err
	})
}

func pages[T any](fetch func(token string) (items []*T, next string, err error)) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		for token := ""; ; {
			items, next, err := fetch(token)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if next == "" {
				return
			}
			token = next
		}
	}
}
