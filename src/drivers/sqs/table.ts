import type { QueryCommandInput, WriteRequest } from '@aws-sdk/client-dynamodb'
import { chunk, chunkWithin, mapLimited } from '../../support/collections.ts'
import { toError, UsageError } from '../../support/errors.ts'
import { ignoreErrors, isNamed } from './aws.ts'
import { REQUESTS_IN_FLIGHT } from './limits.ts'
import type { Parts } from './parts.ts'
import { MISSING_RESOURCE_REMEDY, SENDER_REMEDY } from './resources.ts'
import { idOf, type Row } from './rows.ts'
import { BulkBackoff, isThrottling } from './throttling.ts'

const MAX_READS = 100
const MAX_WRITES = 25
/** A request may have 16 MB, and JSON's escapes can make a string six times as long. */
const MAX_WRITE_BYTES = 2_000_000

export interface Condition {
  ConditionExpression: string
  ExpressionAttributeValues: Row
}

export interface Update extends Condition {
  UpdateExpression: string
  ExpressionAttributeNames: Record<string, string>
}

/** The part of a bulk call that was not carried out, or that may not have been, and why. */
interface Unprocessed<Entry> {
  readonly entries: Entry[]
  readonly error: Error
}

const throttled = (cause: unknown) =>
  new Error("DynamoDB keeps throttling a bulk request. Raise the table's capacity, or send less at a time.", {
    ...(cause instanceof Error && { cause }),
  })

const ignoreFailedCondition = ignoreErrors('ConditionalCheckFailedException')

/** The requests to the table. Reads are strongly consistent. A write whose condition fails gives undefined. */
export class Table {
  readonly #parts: Parts

  constructor(parts: Parts) {
    this.#parts = parts
  }

  async get(Key: Row): Promise<Row | undefined> {
    return (await this.#request((db, TableName) => db('GetItem', { TableName, Key, ConsistentRead: true }))).Item
  }

  /** Returns the rows in the order of `keys`. */
  async getMany(keys: readonly Row[]): Promise<(Row | undefined)[]> {
    if (keys.length === 1) return Promise.all(keys.map((key) => this.get(key)))
    const found = new Map<string, Row>()
    const unread = await this.#untilProcessed(chunk(keys, MAX_READS), (Keys) =>
      this.#request(async (db, table) => {
        const reply = await db('BatchGetItem', { RequestItems: { [table]: { Keys, ConsistentRead: true } } })
        for (const row of reply.Responses?.[table] ?? []) found.set(idOf(row), row)
        return reply.UnprocessedKeys?.[table]?.Keys
      }),
    )
    if (unread) throw unread.error
    return keys.map((key) => found.get(idOf(key)))
  }

  /** `Attributes` is the row that was replaced. */
  put(Item: Row, condition?: Condition): Promise<{ Attributes?: Row | undefined } | undefined> {
    return this.#request((db, TableName) =>
      db('PutItem', { TableName, Item, ReturnValues: 'ALL_OLD', ...condition }),
    ).catch(ignoreFailedCondition)
  }

  /** `Attributes` is the row that was deleted. */
  delete(Key: Row, condition?: Condition): Promise<{ Attributes?: Row | undefined } | undefined> {
    return this.#request((db, TableName) =>
      db('DeleteItem', { TableName, Key, ReturnValues: 'ALL_OLD', ...condition }),
    ).catch(ignoreFailedCondition)
  }

  /** Resolves with the row as it now is. */
  async update(Key: Row, update: Update): Promise<Row | undefined> {
    const reply = await this.#request((db, TableName) =>
      db('UpdateItem', { TableName, Key, ReturnValues: 'ALL_NEW', ...update }),
    ).catch(ignoreFailedCondition)
    return reply?.Attributes
  }

  putMany(rows: readonly Row[]): Promise<Unprocessed<WriteRequest> | undefined> {
    return this.#writeMany(rows.map((Item) => ({ PutRequest: { Item } })))
  }

  async deleteMany(keys: readonly Row[]): Promise<void> {
    const undeleted = await this.#writeMany(keys.map((Key) => ({ DeleteRequest: { Key } })))
    if (undeleted) throw undeleted.error
  }

  #writeMany(writes: readonly WriteRequest[]): Promise<Unprocessed<WriteRequest> | undefined> {
    const lengthOf = (write: WriteRequest) => write.PutRequest?.Item?.val?.S?.length ?? 0
    const batches = chunkWithin(writes, MAX_WRITES, MAX_WRITE_BYTES, lengthOf)
    return this.#untilProcessed(batches, (batch) =>
      this.#request(
        async (db, table) =>
          (await db('BatchWriteItem', { RequestItems: { [table]: batch } })).UnprocessedItems?.[table],
      ),
    )
  }

  /** One page of the rows whose `sk` lies between the bounds, both included. */
  query(pk: string, { from, to }: { from: string; to: string }, options: Partial<QueryCommandInput>) {
    return this.#request((db, TableName) =>
      db('Query', {
        TableName,
        ConsistentRead: true,
        KeyConditionExpression: 'pk = :pk AND sk BETWEEN :from AND :to',
        ExpressionAttributeValues: { ':pk': { S: pk }, ':from': { S: from }, ':to': { S: to } },
        ...options,
      }),
    )
  }

  /**
   * Retries each batch until DynamoDB has processed all of it. It resolves only when no request is in flight, so that
   * nothing is written after a failure was reported.
   */
  async #untilProcessed<Entry>(
    batches: Entry[][],
    request: (batch: Entry[]) => Promise<Entry[] | undefined>,
  ): Promise<Unprocessed<Entry> | undefined> {
    const backoff = new BulkBackoff()
    let error: Error | undefined
    const left = await mapLimited(batches, REQUESTS_IN_FLIGHT, async (batch) => {
      const waitOutThrottling = backoff.forRequest()
      let pending = batch
      while (!error) {
        const reply = await request(pending).catch(toError)
        if (!(reply instanceof Error)) {
          if ((reply?.length ?? 0) < pending.length) backoff.noteProgress()
          pending = reply ?? []
          if (pending.length === 0) break
        } else if (!isThrottling(reply)) error ??= reply
        if (!error && !(await waitOutThrottling())) error ??= throttled(reply)
      }
      return pending
    })
    return error && { entries: left.flat(), error }
  }

  async #request<Result>(request: (db: Parts['aws']['dynamodb'], table: string) => Promise<Result>): Promise<Result> {
    const table = await this.#parts.catalog.nameOf('table')
    return request(this.#parts.aws.dynamodb, table).catch((cause) => {
      if (isNamed(cause, 'AccessDeniedException')) cause.message += `. ${SENDER_REMEDY}`
      if (!isNamed(cause, 'ResourceNotFoundException')) throw cause
      throw new UsageError(`The DynamoDB table "${table}" does not exist. ${MISSING_RESOURCE_REMEDY}`, { cause })
    })
  }
}
