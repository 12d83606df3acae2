package auth

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"
	authenticationv1 "k8s.io/api/authentication/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/tenure-cp/tenure/api"
)

const (
	verdictTTL = 10 * time.Second
	// outageGrace is how long an accepted token stays so while Kubernetes gives no
	// answer. Otherwise a restart of its API server would cost every member its lease.
	outageGrace = 5 * time.Minute
	// A token that has a verdict waits only briefly for the next, since its call may be a heartbeat.
	reviewTimeout, recheckTimeout = 5 * time.Second, 500 * time.Millisecond
	maxNewReviews                 = 32
	maxVerdicts                   = 50_000
)

// verdict is what Kubernetes last said of a token.
type verdict struct {
	name    string // empty if it was refused
	recheck time.Time
	expiry  time.Time
}

// reviewer asks Kubernetes, by TokenReview, which service account a token belongs to. A nil one knows none.
//
// It keeps each verdict and asks again after verdictTTL, so a revoked token soon stops working. If
// Kubernetes does not answer then, the last verdict stands until its expiry. Calls with the same token
// share one review, and only maxNewReviews tokens that have no verdict are under review at once.
type reviewer struct {
	client    *http.Client
	url       string
	audiences []string
	logger    *slog.Logger
	now       func() time.Time

	sharedReviews singleflight.Group
	newReviews    *semaphore.Weighted
	mu            sync.Mutex
	verdicts      map[digest]verdict
	swept         time.Time
}

func newReviewer(cluster *rest.Config, audiences []string, logger *slog.Logger) (*reviewer, error) {
	client, err := rest.HTTPClientFor(cluster)
	if err != nil {
		return nil, err
	}
	base, _, err := rest.DefaultServerUrlFor(cluster)
	if err != nil {
		return nil, err
	}
	return &reviewer{
		client: client, url: base.JoinPath("apis/authentication.k8s.io/v1/tokenreviews").String(), audiences: audiences,
		logger: logger, now: time.Now, newReviews: semaphore.NewWeighted(maxNewReviews), verdicts: map[digest]verdict{},
	}, nil
}

// keepVerdictsOf keeps the verdicts across a reload, if they answer the same question.
func (r *reviewer) keepVerdictsOf(previous *rights) {
	if r == nil || previous == nil || previous.reviewer == nil {
		return
	}
	if old := previous.reviewer; old.url == r.url && slices.Equal(old.audiences, r.audiences) {
		old.mu.Lock()
		defer old.mu.Unlock()
		maps.Copy(r.verdicts, old.verdicts)
	}
}

func (r *reviewer) close() {
	if r != nil {
		utilnet.CloseIdleConnectionsFor(r.client.Transport)
	}
}

func (r *reviewer) nameOf(ctx context.Context, token string) (string, error) {
	if r == nil {
		return "", errUnknownToken
	}
	sum := digestOf(token)
	v, known := r.cachedVerdict(sum)
	if !known || !r.now().Before(v.recheck) {
		// Other calls may share this review, so it must outlast this one.
		shared, err, _ := r.sharedReviews.Do(string(sum[:]), func() (any, error) { return r.renewVerdict(context.WithoutCancel(ctx), token) })
		if err != nil {
			return "", err
		}
		v = shared.(verdict)
	}
	if v.name == "" {
		return "", errUnknownToken
	}
	return v.name, nil
}

// renewVerdict gets a token a new verdict, or in an outage prolongs the one that it has.
func (r *reviewer) renewVerdict(ctx context.Context, token string) (verdict, error) {
	// A token that is not a JWT may be a mistyped one from a file, so it is not sent to Kubernetes.
	var claims jwt.RegisteredClaims
	if _, _, err := jwt.NewParser().ParseUnverified(token, &claims); err != nil {
		return verdict{}, nil
	}
	sum := digestOf(token)
	v, known := r.cachedVerdict(sum)
	name, err := r.review(ctx, token, known)
	now := r.now()
	switch {
	case err != nil && !known:
		return verdict{}, api.Errorf(api.ReasonStoreUnavailable, "Kubernetes could not review the token (%v), and nothing was changed; try again", err)
	case err != nil:
		r.logger.Warn("Kubernetes could not review a token, so its last verdict stands", "caller", v.name, "until", v.expiry, "error", err)
	case name == "":
		v = verdict{expiry: now.Add(verdictTTL)}
	default:
		v = verdict{name: name, expiry: now.Add(outageGrace)}
		if claims.ExpiresAt != nil && claims.ExpiresAt.Before(v.expiry) {
			v.expiry = claims.ExpiresAt.Time
		}
	}
	v.recheck = now.Add(verdictTTL)
	r.cacheVerdict(sum, v)
	return v, nil
}

// review returns the service account that a token belongs to, or "" if there is none.
func (r *reviewer) review(ctx context.Context, token string, known bool) (string, error) {
	timeout := reviewTimeout
	if known {
		timeout = recheckTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if !known { // Anyone can send new tokens, and must not flood Kubernetes with them.
		if err := r.newReviews.Acquire(ctx, 1); err != nil {
			return "", err
		}
		defer r.newReviews.Release(1)
	}
	status, err := r.post(ctx, authenticationv1.TokenReviewSpec{Token: token, Audiences: r.audiences})
	// An authenticator that ignores audiences returns none of ours.
	forUs := slices.ContainsFunc(status.Audiences, func(a string) bool { return slices.Contains(r.audiences, a) })
	if err != nil || !status.Authenticated || !forUs || !strings.HasPrefix(status.User.Username, serviceAccountPrefix) {
		return "", err
	}
	return status.User.Username, nil
}

// post does without the typed client, which would link every Kubernetes API into the server.
func (r *reviewer) post(ctx context.Context, spec authenticationv1.TokenReviewSpec) (status authenticationv1.TokenReviewStatus, err error) {
	review := authenticationv1.TokenReview{Spec: spec}
	body, err := json.Marshal(review)
	if err != nil {
		return status, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url, bytes.NewReader(body))
	if err != nil {
		return status, err
	}
	request.Header.Set("Content-Type", "application/json")
	reply, err := r.client.Do(request)
	if err != nil {
		return status, err
	}
	defer reply.Body.Close()
	switch reply.StatusCode {
	case http.StatusCreated, http.StatusOK:
		err = json.NewDecoder(reply.Body).Decode(&review)
		return review.Status, err
	case http.StatusForbidden:
		return status, fmt.Errorf("%s; bind the server's account to the ClusterRole system:auth-delegator", reply.Status)
	default:
		return status, fmt.Errorf("it answered %s", reply.Status)
	}
}

func (r *reviewer) cachedVerdict(sum digest) (verdict, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	v, ok := r.verdicts[sum]
	return v, ok && r.now().Before(v.expiry)
}

func (r *reviewer) cacheVerdict(sum digest, v verdict) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now := r.now(); now.Sub(r.swept) > verdictTTL {
		maps.DeleteFunc(r.verdicts, func(_ digest, v verdict) bool { return !now.Before(v.expiry) })
		r.swept = now
	}
	if _, replaces := r.verdicts[sum]; replaces || len(r.verdicts) < maxVerdicts {
		r.verdicts[sum] = v
	}
}
