/** A polling worker's heartbeat. It expires soon after the worker has died. */
export interface LiveWorker {
  id: string
  host: string
  pid: number
  connection: string
  queues: readonly string[]
  concurrency: number
  startedAt: number
  seenAt: number
}
