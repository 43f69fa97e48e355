import type { Condition, Permission, ResourceRef } from './plan.ts'

/** The bucket's prefixes, for the bodies of large messages and for large values of the table. */
export const OBJECT_KEYS = ['messages/*', 'items/*']

const TABLE_ACTIONS = ['GetItem', 'BatchGetItem', 'Query', 'PutItem', 'UpdateItem', 'DeleteItem', 'BatchWriteItem']

function allow(
  service: string,
  actions: readonly string[],
  resources: readonly ResourceRef[],
  condition: Condition | null = null,
): Permission[] {
  return resources.length === 0 ? [] : [{ actions: actions.map((it) => `${service}:${it}`), resources, condition }]
}

export const refs = (
  kind: 'queue' | 'dead' | 'mapping' | 'function' | 'objects',
  names: readonly string[],
): ResourceRef[] => names.map((name) => `${kind}:${name}` as const)

const inPartitions = (...values: string[]): Condition => ({
  operator: 'ForAllValues:StringLike',
  key: 'dynamodb:LeadingKeys',
  values,
})

/** Even a send needs `kms:Decrypt`. The condition keeps a grantee from decrypting anything that it may not fetch. */
const toUseKey = allow('kms', ['Decrypt', 'GenerateDataKey'], ['key'], {
  operator: 'StringLike',
  key: 'kms:ViaService',
  values: ['sqs', 'dynamodb', 's3', 'logs', 'secretsmanager'].map((service) => `${service}.*.amazonaws.com`),
})

const toReadCatalog = (catalog: ResourceRef) => allow('secretsmanager', ['GetSecretValue'], [catalog])

const toSendMessages = (queues: readonly string[]): Permission[] => [
  ...allow('sqs', ['SendMessage'], refs('queue', queues)),
  ...allow('s3', ['PutObject', 'DeleteObject'], refs('objects', OBJECT_KEYS)),
  ...toReadCatalog('catalog'),
  ...toUseKey,
]

/** A delayed job's cancel marker, and a parked job's entry, its tenant's pointer, its body and that body's expiry. */
const DELAY_PARTITIONS = ['ticket/*', 'parked/*', 'tenant/*/parked/*', 'quayside:expiring']

/** A sender writes to the table only to delay a job, and to take back one whose write failed. */
export const toSend = (queues: readonly string[]): Permission[] => [
  ...toSendMessages(queues),
  ...allow('dynamodb', ['PutItem', 'BatchWriteItem', 'DeleteItem'], ['table'], inPartitions(...DELAY_PARTITIONS)),
  ...allow('dynamodb', ['UpdateItem'], ['table'], inPartitions('parking-queues')),
]

/**
 * A dispatcher reads and writes the table for locks, batches, long delays, tracked jobs, notifications and schedules.
 * It needs the bucket for large jobs.
 */
export const toDispatch = (queues: readonly string[]): Permission[] => [
  ...toSendMessages(queues),
  ...allow('sqs', ['GetQueueAttributes'], refs('queue', queues)),
  ...allow('dynamodb', TABLE_ACTIONS, ['table']),
  ...allow('s3', ['GetObject'], refs('objects', OBJECT_KEYS)),
  // Without this, S3 answers 403 for a body that is gone, and a duplicate message would look like a fault.
  ...allow('s3', ['ListBucket'], ['bucket']),
  ...allow('secretsmanager', ['GetSecretValue', 'DescribeSecret'], ['secret']),
]

export const toConsume = (queues: readonly ResourceRef[]): Permission[] =>
  allow('sqs', ['ReceiveMessage', 'DeleteMessage', 'ChangeMessageVisibility', 'GetQueueAttributes'], queues)

export const toWork = (queues: readonly string[]): Permission[] => [
  ...toDispatch(queues),
  ...toConsume([...refs('queue', queues), ...refs('dead', queues)]),
]

export const toPause = (queues: readonly string[]): Permission[] => [
  ...allow('lambda', ['GetEventSourceMapping', 'UpdateEventSourceMapping'], refs('mapping', queues)),
  ...toReadCatalog('catalog-with-mappings'),
]

/** An operator's mappings are named by their functions, since one more ARN for each queue would overfill a policy. */
export function toOperate(queues: readonly string[], workers: readonly string[]): Permission[] {
  const values = refs('function', workers)
  const ofWorkers: Condition = { operator: 'ArnEquals', key: 'lambda:FunctionArn', values }
  return [
    ...toWork(queues),
    ...toReadCatalog('catalog-with-mappings'),
    ...allow('cloudformation', ['DescribeStacks'], ['stack']),
    ...allow('dynamodb', ['DescribeTable', 'DescribeTimeToLive'], ['table']),
    ...allow('lambda', ['GetFunctionConfiguration', 'GetFunctionRecursionConfig'], values),
    ...allow('lambda', ['GetEventSourceMapping', 'UpdateEventSourceMapping'], ['*'], ofWorkers),
    // IAM cannot limit these two to a resource.
    ...allow('lambda', ['ListEventSourceMappings', 'GetAccountSettings'], ['*']),
  ]
}

export const toWriteLogs: Permission[] = allow('logs', ['CreateLogStream', 'PutLogEvents'], ['logs'])

/** The same permissions, with each resource named once. IAM limits the length of a policy, and most of it is ARNs. */
export function merge(permissions: readonly Permission[]): Permission[] {
  const actionsOn = new Map<ResourceRef, Set<string>>()
  for (const { actions, resources } of permissions.filter(({ condition }) => !condition)) {
    for (const resource of resources) actionsOn.set(resource, new Set([...(actionsOn.get(resource) ?? []), ...actions]))
  }
  const byActions = Map.groupBy(actionsOn, ([, actions]) => [...actions].sort().join())
  const merged = Array.from(byActions, ([actions, entries]) => ({
    actions: actions.split(','),
    resources: entries.map(([resource]) => resource),
    condition: null,
  }))
  return [...merged, ...permissions.filter(({ condition }) => condition)]
}
