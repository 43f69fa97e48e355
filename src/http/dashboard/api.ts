// The types of the page's requests and replies. The browser uses them too, so nothing here may depend on Node.
// Times are epoch milliseconds, and durations are milliseconds.

import type { LiveWorker } from '../../model/live-worker.ts'

/** `GET /dashboard/<name>`. */
export interface Reads {
  session: Route<never, Session>
  overview: Route<'range' | 'queue' | 'job', Overview>
  jobs: Route<'q' | 'status' | 'batch' | 'parent' | 'cursor', JobList>
  job: Route<'id', { job?: JobDetails | undefined } & Pick<JobList, 'tracking'>>
  /** A piece of one of a job's values, from the character `offset` on. */
  value: Route<'id' | 'part' | 'offset', { text: string; length: number }>
  /** What a job has logged and streamed since the reply that gave the cursor. */
  output: Route<'id' | 'cursor', Output>
  failures: Route<FailureFilterName | 'cursor' | 'groups', FailureList>
  'failure-groups': Route<FailureFilterName | 'cursor', FailureGroups>
  batches: Route<'id' | 'cursor', Page<BatchRow>>
  delayed: Route<'cursor', DelayedList>
  schedules: Route<'cursor', Page<ScheduleRow>>
}

/** `POST /dashboard/<name>`. */
export interface Actions {
  pause: Route<'connection' | 'queue', Done>
  resume: Route<'connection' | 'queue', Done>
  /** `replayedAs` is the replay that the user has been told of. `resume` goes on from an error that was acted on. */
  retry: Route<'id' | 'replayedAs' | 'resume', Done>
  forget: Route<'id', Done>
  'retry-all': Route<FailureFilterName, BulkProgress>
  'forget-all': Route<FailureFilterName, BulkProgress>
  'cancel-batch': Route<'id', Done>
  cancel: Route<'id', Done>
  replay: Route<'id', { id: string; isDuplicate: boolean }>
  /** The body is the notification's data, as JSON. */
  notify: Route<'key', { first: boolean; waiting: number }>
  /** The body is the message's data, as JSON. */
  send: Route<'id' | 'messageId', Done>
}

interface Route<Parameter extends string, Reply> {
  query: Query<Parameter>
  reply: Reply
}

export type Query<Parameter extends string = string> = { [Name in Parameter]?: string | undefined }

export type Done = Record<string, never>

export interface Page<Item> {
  items: Item[]
  /** Present while there may be more. A page can be short, or even empty, and still have one. */
  cursor?: string | undefined
}

export interface Session {
  /** The tenant that `authorize` named. Absent for the operator. */
  viewer?: string | undefined
  mayManage: boolean
  /** The tenants that the operator can choose from, if the config lists them. */
  tenants: string[]
  /** Tenants whose database does not answer. Every screen leaves them out. */
  unreachable: string[]
  /** The tick is still adding what an earlier release stored to the lists. */
  isIndexing: boolean
}

export type Range = '5m' | '1h' | '24h'

export interface Overview {
  /** Absent for a tenant that shares its queues with others. */
  queues?: QueueRow[]
  stats?: Stats
  /** The largest backlogs, where the backend can tell. */
  tenants?: TenantRow[]
  limits?: { rows: LimitRow[]; hasMore: boolean }
}

export interface TenantRow {
  connection: string
  queue: string
  tenant: string
  ready: number
  /** Of the queue's ready jobs, from 0 to 1. */
  share: number
}

export interface LimitRow {
  id: string
  name: string
  tenant?: string | undefined
  max: number
  /** Set for a rate limit. */
  perMs?: number | undefined
  /** The names of the first jobs that wait. */
  jobs: string[]
  waiting: number
  /** Counting stopped early. */
  atLeast: boolean
  oldestAgeMs: number
}

export interface QueueRow {
  connection: string
  queue: string
  ready: number
  reserved: number
  delayed: number
  failed: number
  /** The counts that stopped early, and so are lower bounds. */
  atLeast?: ('delayed' | 'failed')[] | undefined
  /** Set when a large count was taken earlier by the tick, and not for this request. */
  countedAt?: number | undefined
  oldestAgeMs?: number | undefined
  paused: boolean
  /** The tenants that have paused the queue, when not all have. */
  pausedFor?: string[] | undefined
}

export interface Stats {
  now: number
  range: Range
  to: number
  bucketMs: number
  /** The buckets during which a worker was recording. A missing bucket is drawn as a gap. */
  buckets: ({ at: number } & Counts)[]
  /** The buckets and their sum cover only the queue or the job class that was asked for. */
  sum: Counts
  byJob: BreakdownRow[]
  byQueue: BreakdownRow[]
  /** Everything since recording began. */
  totals?: { completed: number; failed: number; since: number } | undefined
  /** Absent for a tenant. */
  workers?: LiveWorker[] | undefined
  lastTickAt?: number | undefined
  /** Whether Lambda runs the jobs, and if so whether it reports them. */
  lambda?: 'reporting' | 'silent' | undefined
}

export interface BreakdownRow extends Counts {
  name: string
  /** The mean duration in each part of the period. It is null where nothing ran. */
  trend: (number | null)[]
  /** How many times longer its latest jobs took than the earlier ones, if that is enough to stand out. */
  slowdown?: number | undefined
}

export interface Counts {
  completed: number
  failed: number
  retried: number
  wait: Timing
  duration: Timing
}

export interface Timing {
  count: number
  totalMs: number
  maxMs: number
}

export type FailureFilterName = 'q' | 'queue' | 'group' | 'batch' | 'before'

export interface FailureRow {
  id: string
  job: string
  queue: string
  tenant?: string | undefined
  error: string
  failedAt: number
  /** One line of the job's data. Absent for an encrypted job. */
  data?: string | undefined
  replayedAs?: string | undefined
}

/** The groups in one part of the index of failures. With a `cursor`, older failures have not been counted yet. */
export interface FailureGroups {
  groups: FailureGroupRow[]
  /** How many failures were looked at, and how many of them matched. */
  scanned: number
  matched: number
  /** Just after the newest match. A bulk action takes it, so that it leaves later failures alone. */
  before?: number | undefined
  /** For the failures of one whole batch: how many skipped members their retry would run too. */
  skipped?: number | undefined
  cursor?: string | undefined
}

export interface FailureGroupRow {
  /** Absent for the group `(others)`, which holds the rest when there are too many groups. */
  id?: string | undefined
  name: string
  count: number
  jobs: string[]
  lastAt: number
}

export interface FailureList extends Page<FailureRow> {
  /** Only if the query has `groups`. */
  summary?: FailureGroups | undefined
}

/** A long action is made in parts, so that the page can show progress and no request outlasts a gateway. */
export interface BulkProgress {
  done: number
  more: boolean
}

export interface BatchRow {
  id: string
  name?: string | undefined
  tenant?: string | undefined
  createdAt: number
  total: number
  succeeded: number
  failed: number
  skipped: number
  finished: boolean
  cancelled: boolean
}

export interface DelayedRow {
  id: string
  job: string
  queue: string
  tenant?: string | undefined
  dueAt: number
  attempt: number
  cancellable: boolean
  /** Only a tracked job has a page. */
  tracked: boolean
  /** The row is a workflow's sleep or timeout, and has no data. */
  isTimer: boolean
  data?: string | undefined
}

export interface DelayedList extends Page<DelayedRow> {
  /** Delays up to this long are inside a backend that cannot list them. */
  unlistedUpToMs?: number | undefined
}

export interface ScheduleRow {
  name: string
  source: 'config' | 'run time'
  cron: string
  timezone: string
  tenant?: string | undefined
  job?: string | undefined
  data?: string | undefined
  nextAt?: number | undefined
}

export const JOB_STATUSES = ['queued', 'delayed', 'running', 'waiting', 'completed', 'failed', 'cancelled'] as const
export type JobStatus = (typeof JOB_STATUSES)[number]

export interface JobRow {
  id: string
  job: string
  queue: string
  tenant?: string | undefined
  status: JobStatus
  tags: string[]
  key?: string | undefined
  createdAt: number
  data?: string | undefined
}

export interface JobList extends Page<JobRow> {
  /** Which of the registered classes are tracked. */
  tracking: 'all' | 'some' | 'none'
}

/** The start of a value, as JSON, or of an error's text. */
export interface Value {
  /** What the route `value` takes to read the rest. */
  part: string
  text: string
  /** The length of the whole text. Absent if the value has not been read yet. */
  length?: number | undefined
  isJson: boolean
  /** Says what stands for a value that JSON lacks, such as a Date. */
  types?: string | undefined
}

export interface JobDetails extends JobRow {
  now: number
  tracked: boolean
  encrypted: boolean
  finishedAt?: number | undefined
  batchId?: string | undefined
  /** It has a name only while it has a page. */
  parent?: { id: string; job?: string | undefined } | undefined
  /** Why it failed, such as `timed out`. */
  reason?: string | undefined
  requestId?: string | undefined
  dueAt?: number | undefined
  /** The key of a limit or of a notification. */
  waitingFor?: string | undefined
  /** It was cancelled while its code was running. */
  wasInterrupted: boolean
  replayedAs?: string | undefined
  replayedAt?: number | undefined
  values: { [Name in 'data' | 'progress' | 'result']?: Value | undefined }
  error?: Value | undefined
  attempts: AttemptRow[]
  steps: StepRow[]
  /** How many earlier steps are left out of `steps`. */
  earlierSteps: number
  /** The refresh ran out of its budget before it had read all steps, messages and children. */
  isPartial: boolean
  /** The latest children that have started. */
  children: JobRow[]
  /** The oldest messages that it has not received. */
  unread: { sentAt: number; data?: string | undefined }[]
  hasMoreUnread: boolean
  /** The keys of the notifications that it waits for. */
  awaitedKeys: string[]
  /** Set once it has continued as new. The steps are this run's. */
  runId?: string | undefined
  /** While its steps are being undone: the status that it will then have. */
  undoing?: string | undefined
  /** The workflow whose undo this failure stands for. */
  undoOf?: string | undefined
  may: { retry: boolean; resume: boolean; send: boolean; forget: boolean; replay: boolean; cancel: boolean }
}

/** An attempt of a job, or a try of a step. */
export interface AttemptRow {
  number: number
  startedAt?: number | undefined
  finishedAt?: number | undefined
  outcome: string
  error?: string | undefined
  appVersion?: string | undefined
}

export interface StepRow {
  name: string
  kind: string
  status: string
  startedAt?: number | undefined
  finishedAt?: number | undefined
  /** When a sleep ends or a wait times out. */
  until?: number | undefined
  /** Set if it needed more than one. */
  tries?: AttemptRow[] | undefined
  result?: Value | undefined
  error?: Value | undefined
  appVersion?: string | undefined
  childId?: string | undefined
  /** How many jobs a `callMany` has sent. */
  count?: number | undefined
  /** The notifications that it waits for. */
  keys?: string[] | undefined
}

export interface Output {
  lines: LogRow[]
  pieces: StreamPiece[]
  cursor: string | undefined
  hasMore: boolean
}

export interface StreamPiece {
  step?: string | undefined
  runId?: string | undefined
  /** Absent if the step runs again, which drops what it wrote before. */
  text?: string | undefined
}

export interface LogRow {
  at: number
  level: string
  message: string
  fields?: string | undefined
  attempt: number
  step?: string | undefined
}
