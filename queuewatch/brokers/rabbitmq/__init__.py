"""RabbitMQ 3.10 to 4.x: figures through the management API, messages through AMQP."""
