import { existsSync, writeFileSync } from 'node:fs'
import { resolve } from 'node:path'
import { UsageError } from '../support/errors.ts'
import { check, is, rule } from '../support/options.ts'
import type { Plan } from './plan.ts'
import { readJsonFile } from './props-file.ts'
import { isRecord } from './settings.ts'

// A build cannot see what is deployed, so a file in the project remembers each deployment's queues.

const QUEUE_RECORD_FILE = 'quayside.queues.json'

type QueueRecord = Record<string, string[]>

const recordRule = rule(
  'an object with a list of queues for each deployment',
  (value) => isRecord(value) && Object.values(value).every((it) => Array.isArray(it) && it.every(is.text.test)),
)

function readRecord(): QueueRecord {
  const record: unknown = existsSync(QUEUE_RECORD_FILE) ? readJsonFile(QUEUE_RECORD_FILE) : {}
  check(`The content of ${QUEUE_RECORD_FILE}`, record, recordRule)
  return record as QueueRecord
}

/** Refuses a plan that lacks a queue of the last one, because nothing would run the jobs that are still in it. */
export function checkRemovedQueues(deployment: string, { queues }: Plan): void {
  const removed = readRecord()[deployment]?.filter((name) => !Object.hasOwn(queues, name)) ?? []
  if (removed.length === 0) return
  const all = [...Object.keys(queues), ...removed].map((name) => `"${name}": {}`)
  throw new UsageError(
    `This would remove the queue "${removed.join('" and "')}", and the jobs that are still there would never run. ` +
      `To let them run, keep it in \`queues\`, as in { ${all.join(', ')} }. Once it is empty, which ` +
      `queue:status shows, delete it from "${deployment}" in ${resolve(QUEUE_RECORD_FILE)}.`,
  )
}

/** Returns a note for the user if the file changed. */
export function recordQueues(deployment: string, plan: Plan): string | undefined {
  const record = readRecord()
  const queues = Object.keys(plan.queues).sort()
  if (queues.every((name) => record[deployment]?.includes(name))) return undefined
  writeFileSync(QUEUE_RECORD_FILE, `${JSON.stringify({ ...record, [deployment]: queues }, null, 2)}\n`)
  return `Commit ${QUEUE_RECORD_FILE}. It keeps a later deployment from removing a queue that still has jobs.`
}
