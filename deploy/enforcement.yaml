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
    - name: marks
      expression: "['tenure.internal/agent', 'tenure.internal/token', 'tenure.internal/parent']"
    - name: namesCaller
      expression: >-
        request.operation == 'UPDATE' && request.?subResource.orValue('') == ''
        && object.metadata.?labels[?'tenure.internal/agent'].orValue('') == variables.caller
        && object.metadata.?labels[?'tenure.internal/token'].orValue('') != ''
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
        [object, oldObject].all(side, side.metadata.labels.all(key, key in variables.marks
          || object.metadata.labels[?key] == oldObject.metadata.labels[?key]))
  validations:
    - expression: >-
        variables.caller == '' || variables.owner in ['', variables.caller]
        || variables.namesCaller && variables.sameContent && variables.sameMetadata && variables.sameLabels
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
