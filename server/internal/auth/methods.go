package auth

import (
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	reflectionv1alpha "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// methods says which role may call which method. An agent's or a reporter's call
// must also stay within the bounds of its binding; see [boundedCall]. So must an editor's; see [PolicyCheck].
var methods = map[string]Role{
	healthpb.Health_Check_FullMethodName: anyone,
	healthpb.Health_List_FullMethodName:  anyone,
	healthpb.Health_Watch_FullMethodName: anyone,

	reflectionv1.ServerReflection_ServerReflectionInfo_FullMethodName:      Reader,
	reflectionv1alpha.ServerReflection_ServerReflectionInfo_FullMethodName: Reader,

	tenurev1.MemberService_Register_FullMethodName:     agent,
	tenurev1.MemberService_Heartbeat_FullMethodName:    agent,
	tenurev1.MemberService_Deregister_FullMethodName:   agent,
	tenurev1.MemberService_Evict_FullMethodName:        Operator,
	tenurev1.MemberService_ListMembers_FullMethodName:  Reader,
	tenurev1.MemberService_WatchMembers_FullMethodName: Reader,

	tenurev1.AgentService_ApplyAgent_FullMethodName:  Operator,
	tenurev1.AgentService_DeleteAgent_FullMethodName: Operator,
	tenurev1.AgentService_FreezeAgent_FullMethodName: Operator,
	tenurev1.AgentService_ResumeAgent_FullMethodName: Operator,
	tenurev1.AgentService_GetAgent_FullMethodName:    Reader,
	tenurev1.AgentService_ListAgents_FullMethodName:  Reader,

	tenurev1.ClaimService_Acquire_FullMethodName:          agent,
	tenurev1.ClaimService_BatchAcquire_FullMethodName:     agent,
	tenurev1.ClaimService_Release_FullMethodName:          agent,
	tenurev1.ClaimService_BatchRelease_FullMethodName:     agent,
	tenurev1.ClaimService_UpdateClaim_FullMethodName:      agent,
	tenurev1.ClaimService_CancelPreemption_FullMethodName: agent,
	tenurev1.ClaimService_Transfer_FullMethodName:         agent, // by etag, an operator
	tenurev1.ClaimService_Revoke_FullMethodName:           Operator,
	tenurev1.ClaimService_CheckToken_FullMethodName:       Reader,
	tenurev1.ClaimService_GetClaim_FullMethodName:         Reader,
	tenurev1.ClaimService_ListClaims_FullMethodName:       Reader,
	tenurev1.ClaimService_WatchClaims_FullMethodName:      Reader,
	tenurev1.ClaimService_ListConflicts_FullMethodName:    Reader,

	tenurev1.PolicyService_ApplyPolicies_FullMethodName:  editor,
	tenurev1.PolicyService_DeletePolicy_FullMethodName:   editor,
	tenurev1.PolicyService_ActivatePolicy_FullMethodName: editor,
	tenurev1.PolicyService_GetPolicy_FullMethodName:      Reader,
	tenurev1.PolicyService_ListPolicies_FullMethodName:   Reader,

	tenurev1.ObjectService_ReportObjects_FullMethodName: reporter,
	tenurev1.ObjectService_ForgetObjects_FullMethodName: reporter,
	tenurev1.ObjectService_ExplainObject_FullMethodName: Reader,

	tenurev1.StoreService_GetStatus_FullMethodName: Reader,
	tenurev1.StoreService_Backup_FullMethodName:    Operator,
}

// roleFor returns the role that a request needs, or "" for a method that the table lacks.
func roleFor(method string, request any) Role {
	if transfer, ok := request.(*tenurev1.TransferRequest); ok && transfer.GetEtag() != "" {
		return Operator
	}
	return methods[method]
}
