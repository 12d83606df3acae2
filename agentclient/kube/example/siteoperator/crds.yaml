apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sites.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Site, plural: sites}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                pages:
                  description: The text of each page, by its title.
                  type: object
                  additionalProperties: {type: string}
            status:
              type: object
              properties:
                published: {description: How many pages are up to date., type: integer}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pages.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Page, plural: pages}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                title: {type: string}
                text: {type: string}
            status:
              type: object
              properties:
                observedGeneration: {type: integer}
