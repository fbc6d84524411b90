# A comment service: one pod on SQLite. The site signs its own users' tokens with this secret; choose your own.
apiVersion: v1
kind: Secret
metadata: {name: blog}
stringData: {token-secret: replace-this-with-32-random-bytes}
---
apiVersion: graff.dev/v1alpha1
kind: CommentCluster
metadata: {name: blog}
spec:
  auth:
    signedTokens: {secretKeyRef: {name: blog, key: token-secret}}
  allowedOrigins: ["https://blog.example"]
  moderation: {heldWords: [casino*]}
