/** The limit of one message, and of a whole batch. */
export const MAX_MESSAGE_BYTES = 1024 * 1024
/** The limit until 2025. Older queues keep it, and it is still the default of some tools. */
export const OLD_MAX_MESSAGE_BYTES = 256 * 1024
export const MAX_BATCH_ENTRIES = 10
export const MAX_DELAY_MS = 900_000
export const MAX_WAIT_SECONDS = 20
export const MAX_RECEIVE_COUNT = 1000
export const MAX_QUEUE_NAME_LENGTH = 80
export const MAX_RETENTION_SECONDS = 14 * 86_400

/** SQS hides a message for at most 12 hours after it was received, and the job has already used part of that time. */
export const MAX_KEEP_MS = 10 * 3_600_000

/** The most requests that one bulk call has in flight. */
export const REQUESTS_IN_FLIGHT = 50

/** The same limit for S3. It is lower, since each request holds a large value in memory. */
export const OBJECTS_IN_FLIGHT = 8
