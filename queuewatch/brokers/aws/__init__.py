"""Amazon SQS, with CloudWatch for what SQS itself does not tell."""
