// What the manager loads at its first use. A plain job's cold start reads none of it.

export { countWaiting } from '../features/workflow/notify.ts'
export { cancelOrWarn } from './cancel.ts'
export { findJob } from './jobs/find.ts'
export { listJobs } from './jobs/list.ts'
export { logsOf, readStreamOf } from './jobs/output.ts'
export { replayJob } from './jobs/replay.ts'
export { resultOfJob } from './jobs/result.ts'
export { send } from './jobs/send.ts'
export { setPaused } from './pause.ts'
export { sizeOf } from './status/status.ts'
