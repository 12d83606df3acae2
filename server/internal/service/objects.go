package service

import (
	"context"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

type objects struct {
	tenurev1.UnimplementedObjectServiceServer
	handler
}

// reportItem is an item of a report or of a forget.
type reportItem interface {
	GetObject() *tenurev1.Object
	GetUid() string
	GetVersion() int64
}

// checkReports checks what reports and forgets share, and lets rest add what they do not.
func checkReports[I reportItem](items []I, rest func(*check, I, *engine.ObjectReport)) ([]engine.ObjectReport, error) {
	var c check
	c.count("objects", len(items), api.MaxBatchItems)
	if c.err != nil {
		return nil, c.err
	}
	reports := make([]engine.ObjectReport, len(items))
	for i, item := range items {
		c.item("objects", i, func() {
			reports[i] = engine.ObjectReport{
				Object:      c.object(item.GetObject()),
				Observation: rules.Observation{UID: c.text("uid", item.GetUid(), api.MaxNameBytes), Version: item.GetVersion()},
			}
			c.add(reports[i].Object.ValidatePlain())
			if item.GetVersion() < 0 {
				c.add(api.Invalid("version", "is %d; give a number that rises from 1, or leave it out", item.GetVersion()))
			}
			rest(&c, item, &reports[i])
		})
	}
	return reports, c.err
}

func (s *objects) ReportObjects(ctx context.Context, req *tenurev1.ReportObjectsRequest) (*tenurev1.ReportObjectsResponse, error) {
	reports, err := checkReports(req.GetObjects(), func(c *check, item *tenurev1.ReportObjectsRequest_Item, report *engine.ObjectReport) {
		c.textMap("labels", item.GetLabels())
		report.Labels = item.GetLabels()
		report.Fingerprint = c.text("fingerprint", item.GetFingerprint(), api.MaxObjectPartBytes)
		if t := item.GetCreateTime(); t.IsValid() {
			report.CreateTime = t.AsTime()
		} else if t != nil {
			c.add(api.Invalid("createTime", "is not a valid time; write one such as \"2026-01-02T15:04:05Z\""))
		}
	})
	if err != nil {
		return nil, err
	}
	return &tenurev1.ReportObjectsResponse{}, s.toStatus(ctx, s.engine.Report(ctx, reports))
}

func (s *objects) ForgetObjects(ctx context.Context, req *tenurev1.ForgetObjectsRequest) (*tenurev1.ForgetObjectsResponse, error) {
	reports, err := checkReports(req.GetObjects(), func(_ *check, _ *tenurev1.ForgetObjectsRequest_Item, report *engine.ObjectReport) { report.Gone = true })
	if err != nil {
		return nil, err
	}
	return &tenurev1.ForgetObjectsResponse{}, s.toStatus(ctx, s.engine.Report(ctx, reports))
}

func (s *objects) ExplainObject(ctx context.Context, req *tenurev1.ExplainObjectRequest) (*tenurev1.ExplainObjectResponse, error) {
	var c check
	object := c.object(req.GetObject())
	if c.err != nil {
		return nil, c.err
	}
	resp, err := s.engine.Explain(ctx, object)
	return resp, s.toStatus(ctx, err)
}
