package test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// outcome is a call's reply or its refusal.
type outcome struct {
	reply   proto.Message
	refusal *api.Error
}

func (s *scenario) call(name string, args []string) (outcome, error) {
	verb, ok := verbs[name]
	if !ok {
		return outcome{}, fmt.Errorf("unknown verb %q", name)
	}
	request, reply, err := messagesOf(verb.method)
	if err != nil {
		return outcome{}, err
	}
	fields, err := s.spellOut(strings.Fields(verb.operands), args)
	if err != nil {
		return outcome{}, err
	}
	for _, field := range fields {
		path, value, _ := strings.Cut(field, "=")
		if strings.HasPrefix(path, ".") {
			path = request.Descriptor().Fields().ByNumber(1).JSONName() + ".0" + path
		}
		if err := setField(request, path, s.value(value)); err != nil {
			return outcome{}, err
		}
	}
	s.fillTokens(request, "")
	if !slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "etag=") }) {
		s.fillEtag(request.Interface())
	}

	if err := s.transport.Invoke(s.observer.ctx, verb.method, request.Interface(), reply.Interface()); err != nil {
		if refusal, ok := api.AsError(err); ok {
			return outcome{refusal: refusal}, nil
		}
		return outcome{}, fmt.Errorf("the error has no reason: %w", err)
	}
	if registered, ok := reply.Interface().(*tenurev1.RegisterResponse); ok {
		s.vars[args[0]] = registered.GetMember().GetUid()
	}
	return outcome{reply: reply.Interface()}, nil
}

// spellOut turns operands into path=value, and leaves the other arguments after them so that those win.
func (s *scenario) spellOut(operands, args []string) ([]string, error) {
	var fields []string
	for i, arg := range args {
		if strings.Contains(arg, "=") {
			return append(fields, args[i:]...), nil
		}
		last := len(operands) - 1
		if last < 0 || i > last && operands[last] != "items" {
			return nil, fmt.Errorf("%q is one operand too many", arg)
		}
		switch operand := operands[min(i, last)]; operand {
		case "newMember":
			fields = append(fields, "agent="+strings.TrimRight(arg, "0123456789"), "name="+arg)
		case "memberUid":
			if s.vars[arg] == "" {
				if err := s.check([]string{"register", arg}, nil); err != nil {
					return nil, err
				}
			}
			fields = append(fields, "memberUid=$"+arg)
		case "newPolicy":
			fields = append(fields, ".name="+arg, ".selectors.0.kind=ConfigMap")
		case "object", ".object":
			fields = append(fields, operand+".kind=ConfigMap", operand+".name="+arg)
		case "items":
			item := "items." + strconv.Itoa(i-last)
			fields = append(fields, item+".object.kind=ConfigMap", item+".object.name="+arg)
		default:
			fields = append(fields, operand+"="+arg)
		}
	}
	return fields, nil
}

// value resolves a variable or removes quotes.
func (s *scenario) value(text string) string {
	if name, ok := strings.CutPrefix(text, "$"); ok {
		if s.vars[name] == "" {
			s.t.Fatalf("%s has no value", text)
		}
		return s.vars[name]
	}
	if strings.HasPrefix(text, "'") {
		return strings.Trim(text, "'")
	}
	if unquoted, err := strconv.Unquote(text); err == nil {
		return unquoted
	}
	return text
}

// fillTokens gives a request, and each of its items, the member's own token unless the transcript gave one.
func (s *scenario) fillTokens(request protoreflect.Message, uid string) {
	if from, ok := request.Interface().(interface{ GetMemberUid() string }); ok {
		uid = from.GetMemberUid()
	}
	fields := request.Descriptor().Fields()
	about, ok := request.Interface().(interface{ GetObject() *tenurev1.Object })
	if token := fields.ByName("token"); ok && token != nil && !request.Has(token) {
		request.Set(token, protoreflect.ValueOfInt64(s.granted[grant{uid, identity(about.GetObject())}]))
	}
	if field := fields.ByName("items"); field != nil {
		list := request.Get(field).List()
		for i := range list.Len() {
			s.fillTokens(list.Get(i).Message(), uid)
		}
	}
}

// fillEtag gives an operator's request the claim's current etag.
func (s *scenario) fillEtag(request proto.Message) {
	switch r := request.(type) {
	case *tenurev1.RevokeRequest:
		r.Etag = s.observer.claimOn(r.GetObject()).GetEtag()
	case *tenurev1.TransferRequest:
		if r.GetMemberUid() == "" {
			r.Etag = s.observer.claimOn(r.GetObject()).GetEtag()
		}
	}
}

func identity(object *tenurev1.Object) api.Object { return api.ObjectFromProto(object).Canonical() }

func messagesOf(method string) (request, reply protoreflect.Message, err error) {
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(method[1:], "/", ".")))
	if err != nil {
		return nil, nil, err
	}
	rpc := found.(protoreflect.MethodDescriptor)
	in, err := protoregistry.GlobalTypes.FindMessageByName(rpc.Input().FullName())
	if err != nil {
		return nil, nil, err
	}
	out, err := protoregistry.GlobalTypes.FindMessageByName(rpc.Output().FullName())
	if err != nil {
		return nil, nil, err
	}
	return in.New(), out.New(), nil
}
