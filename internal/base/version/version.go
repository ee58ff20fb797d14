// Code generated from builder-config.yaml by make generate. DO NOT EDIT.

// Package version names this release.
package version

// Version is shared by both programs.
const Version = "0.1.0-dev"
