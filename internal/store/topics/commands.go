package topics

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"pgcdc/internal/config"
)

// AlterCommand is the shell command that gives a topic some settings.
func AlterCommand(cfg *config.Config, topic string, settings map[string]string) string {
	return fmt.Sprintf("%s --alter --topic %s --add-config %s", tool(cfg, "kafka-configs.sh"), topic, strings.Join(assignments(settings), ","))
}

// DeleteCommand is the shell command that deletes a topic. The tool takes a regular
// expression, in which a bare dot could match another topic's name.
func DeleteCommand(cfg *config.Config, topic string) string {
	return fmt.Sprintf("%s --delete --topic '%s'", tool(cfg, "kafka-topics.sh"), regexp.QuoteMeta(topic))
}

// tool starts a call of one of Kafka's tools, which take TLS and a login only from a file.
func tool(cfg *config.Config, name string) string {
	command := name + " --bootstrap-server " + strings.Join(cfg.Kafka, ",")
	if client, err := cfg.KafkaConfig(); err != nil || client.TLS != nil || client.SASL != nil {
		command += " --command-config admin.properties"
	}
	return command
}

func assignments(settings map[string]string) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		list = append(list, name+"="+settings[name])
	}
	return list
}
