// Package image builds deploy/Dockerfile with buildah, and runs what is in the image. Its tests have the build tag "image", and need Linux and root.
package image
