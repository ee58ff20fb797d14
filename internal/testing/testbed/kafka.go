package testbed

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Kafka is one node of Apache Kafka, which makes no topic by itself.
type Kafka struct {
	*Process
	// Plain takes anyone. Secure demands TLS and SCRAM-SHA-512, and is empty without a certificate.
	Plain, Secure string
	Admin         *kadm.Client
	properties    string
}

// StartKafka takes a key with its certificate in PEM, or "".
func StartKafka(tb testing.TB, certificate string) *Kafka {
	tb.Helper()
	k, controller := &Kafka{Plain: FreeAddress(tb)}, FreeAddress(tb)
	listeners, secure := "PLAINTEXT://"+k.Plain, ""
	if certificate != "" {
		k.Secure = FreeAddress(tb)
		listeners += ",SASL_SSL://" + k.Secure
		secure = fmt.Sprintf(`ssl.keystore.type=PEM
ssl.keystore.location=%s
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
`, WriteFile(tb, "server.pem", certificate))
	}
	k.properties = WriteFile(tb, "server.properties", fmt.Sprintf(`process.roles=broker,controller
node.id=1
controller.quorum.voters=1@%[1]s
controller.listener.names=CONTROLLER
listeners=%[2]s,CONTROLLER://%[1]s
advertised.listeners=%[2]s
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
log.dirs=%s
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
log.cleaner.dedupe.buffer.size=8388608
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
allow.everyone.if.no.acl.found=true
`, controller, listeners, tb.TempDir())+secure)
	Run(tb, nil, Tool(tb, "kafka-java"), "-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", "format", "-c", k.properties, "-t", "cGhhc2V0cmVlLXRlc3QtMQ")
	k.Admin = kadm.NewClient(k.Connect(tb))
	k.Start(tb)
	return k
}

// Start starts the broker again, with the records that it had.
func (k *Kafka) Start(tb testing.TB) {
	tb.Helper()
	k.Process = Start(tb, nil, Tool(tb, "kafka-java"), "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dlog4j2.level=INFO", "kafka.Kafka", k.properties)
	process := k.Process
	tb.Cleanup(func() { process.Stop(os.Kill) })
	k.Await(tb, "Kafka Server started", 1)
}

// Connect gives a client that ends with the test.
func (k *Kafka) Connect(tb testing.TB, options ...kgo.Opt) *kgo.Client {
	tb.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(k.Plain))...)
	require.NoError(tb, err)
	tb.Cleanup(client.Close)
	return client
}

// CreateTopic waits out the deletion of one with the same name.
func (k *Kafka) CreateTopic(tb testing.TB, name string, partitions int32) {
	tb.Helper()
	Until(tb, func(c *assert.CollectT) {
		_, err := k.Admin.CreateTopic(tb.Context(), partitions, 1, nil, name)
		assert.NoError(c, err)
	})
}
