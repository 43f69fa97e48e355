output "sender_policy" {
  description = "The IAM policy, as JSON, of a role that dispatches jobs and may read nothing."
  value       = module.sender_policy.json
}

output "dispatcher_policy" {
  description = "The IAM policy, as JSON, of a role that dispatches jobs."
  value       = module.dispatcher_policy.json
}

output "dispatcher_environment" {
  description = "The environment variables of a sender or a dispatcher."
  value       = local.dispatcher_environment
}

output "worker_policy" {
  description = "The IAM policy, as JSON, of a role that runs `quayside queue:work`."
  value       = module.worker_policy.json
}

output "worker_environment" {
  description = "The environment variables of a container that runs `quayside queue:work`."
  value       = local.worker_environment
}

output "operator_policy" {
  description = "The IAM policy, as JSON, of a role that may run every command."
  value       = module.operator_policy.json
}

output "operator_environment" {
  description = "The environment variables with which the command line reaches this deployment."
  value       = merge(local.dispatcher_environment, local.mapping_environment)
}

output "key_policy" {
  description = "What the policy of kms_key_arn must allow, as JSON: CloudWatch Logs, and the services in senders."

  # This refers to no resource, so the key itself can use it.
  value = jsonencode({
    Version = "2012-10-17"
    Statement = concat(
      [{
        Effect    = "Allow"
        Principal = { Service = "logs.${data.aws_region.current.region}.${data.aws_partition.current.dns_suffix}" }
        Action    = local.storage.logsKeyActions
        Resource  = "*"
        Condition = { ArnLike = { "kms:EncryptionContext:aws:logs:arn" = "arn:${data.aws_partition.current.partition}:logs:${data.aws_region.current.region}:${data.aws_caller_identity.current.account_id}:log-group:/aws/lambda/${var.name}-*" } }
      }],
      [
        for service in distinct([for sender in flatten(values(var.senders)) : sender.service]) : {
          Effect    = "Allow"
          Principal = { Service = service }
          Action    = ["kms:Decrypt", "kms:GenerateDataKey"]
          Resource  = "*"
          Condition = { StringEqualsIfExists = { "aws:SourceAccount" = data.aws_caller_identity.current.account_id } }
        }
      ],
    )
  })
}

output "queues" {
  description = "The ARN and URL of each queue, by the name that jobs use."

  # The URL is read from the policy, so that a bucket's notification is created only once it may send.
  value = {
    for name, queue in aws_sqs_queue.main : name => { arn = queue.arn, url = aws_sqs_queue_policy.main[name].queue_url }
  }
}

output "functions" {
  description = "The name, ARN and role of each function: worker, dead-letter, tick and worker-QUEUE."
  value       = local.functions
}

output "table_name" {
  description = "The DynamoDB table."
  value       = aws_dynamodb_table.state.name
}

output "bucket_name" {
  description = "The S3 bucket."
  value       = aws_s3_bucket.payloads.bucket
}
