package check

import (
	"context"

	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/store/topics"
)

const fixKafka = "check the setting kafka, and that the brokers are up"

func checkTransactions(ctx context.Context, cfg *config.Config, client *kafka.Client) error {
	return client.CheckTransactions(ctx, topics.TransactionalID(cfg.Name))
}

func pingRegistry(ctx context.Context, cfg *config.Config) error {
	client, _, err := cfg.RegistryClient()
	if err != nil || client == nil {
		return err
	}
	return client.Ping(ctx)
}
