//go:generate go tool mdatagen metadata.yaml

// Package dynamoconnector turns Dynamo's request records into requests with their phases.
package dynamoconnector
