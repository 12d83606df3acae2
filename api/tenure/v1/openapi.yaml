# The head of the generated OpenAPI document, which merges all files into the first.
openapiOptions:
  file:
    - file: tenure/v1/agent.proto
      option:
        info:
          title: Tenure
          description: Tenure tells controllers who owns what.
          version: v1
        securityDefinitions:
          security:
            bearer:
              type: TYPE_API_KEY
              in: IN_HEADER
              name: Authorization
              description: The word "Bearer", a space, and a token. A server without authentication needs none, and a client certificate can stand in for it.
        security:
          - securityRequirement:
              bearer: {}
          - securityRequirement: {}
