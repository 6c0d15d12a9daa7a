"""Watches RabbitMQ and Amazon SQS, alerts on trouble, and replays dead letters."""
