# Refuses one agent's service account a write or delete on another agent's object.
# It does nothing until the ConfigMap kube-system/tenure-agents exists: see docs/guides/enforcement.md.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tenure-ownership
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    objectSelector:
      matchExpressions:
        - {key: tenure.internal/agent, operator: Exists}
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*", "*/status"]
        operations: [UPDATE, DELETE]
  matchConditions:
    - name: service-account
      expression: request.userInfo.username.startsWith('system:serviceaccount:')
  variables:
    # NAMESPACE.NAME, since a ConfigMap's key cannot hold a colon and a namespace cannot hold a dot.
    - name: account
      expression: request.userInfo.username.substring(size('system:serviceaccount:')).replace(':', '.')
    - name: caller
      expression: params.?data[?variables.account].orValue('')
    - name: owner
      expression: oldObject.metadata.?labels[?'tenure.internal/agent'].orValue('')
    - name: before
      expression: oldObject.metadata.labels
    - name: after
      expression: "request.operation == 'UPDATE' ? object.metadata.?labels.orValue({}) : variables.before"
    # An aspect's agent and token are in labels whose keys end in a dot and its name.
    - name: hasAspect
      expression: variables.before.exists(key, key.startsWith('tenure.internal/agent.') && variables.before[key] == variables.caller)
    - name: namesCaller
      expression: >-
        variables.after[?'tenure.internal/agent'].orValue('') == variables.caller
        && variables.after[?'tenure.internal/token'].orValue('') != ''
    - name: namesCallersAspect
      expression: >-
        variables.after.exists(key, key.startsWith('tenure.internal/agent.') && variables.after[key] == variables.caller
          && variables.after[?key.replace('/agent.', '/token.')].orValue('') != '')
    - name: keepsOwner
      expression: >-
        ['agent', 'token', 'parent', 'parent-token'].all(mark,
          variables.before[?('tenure.internal/' + mark)] == variables.after[?('tenure.internal/' + mark)])
    # Each of these looks both ways, so that a removal counts as a change.
    - name: sameContent
      expression: >-
        [object, oldObject].all(side, side.all(key, key == 'metadata'
          || key in object && key in oldObject && object[key] == oldObject[key]))
    - name: sameMetadata
      expression: >-
        [object, oldObject].all(side, side.metadata.all(key, key in ['labels', 'managedFields', 'generation']
          || key in object.metadata && key in oldObject.metadata && object.metadata[key] == oldObject.metadata[key]))
    - name: sameLabels
      expression: >-
        [variables.before, variables.after].all(side, side.all(key, key.startsWith('tenure.internal/')
          || variables.before[?key] == variables.after[?key]))
    - name: onlyMarks
      expression: >-
        request.operation == 'UPDATE' && request.?subResource.orValue('') == ''
        && variables.sameContent && variables.sameMetadata && variables.sameLabels
  validations:
    - expression: >-
        variables.caller == '' || variables.owner in ['', variables.caller]
        || variables.hasAspect && variables.keepsOwner
        || (variables.namesCaller || variables.namesCallersAspect && variables.keepsOwner) && variables.onlyMarks
      reason: Forbidden
      messageExpression: >-
        'the object belongs to agent "' + variables.owner + '", and this service account is agent "' + variables.caller
        + '"; acquire the object and stamp it first'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tenure-ownership
spec:
  policyName: tenure-ownership
  validationActions: [Deny]
  paramRef:
    namespace: kube-system
    name: tenure-agents
    parameterNotFoundAction: Allow
