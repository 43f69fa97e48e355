export type Param = string | number
export type Params = Readonly<Record<string, Param>>

/** A statement that is ready to run, with placeholders in the database's own style. */
export interface Statement {
  readonly sql: string
  readonly params: Param[]
}

/** Clients give large integers as numbers, bigints or strings, depending on their settings. */
export type Integer = number | bigint | string

export interface Result<Row = unknown> {
  readonly rows: Row[]
  readonly changes: number
}

/**
 * Database steps that depend on each other. It is a generator, and not async, so that SQLite can run them all without
 * yielding to other code.
 */
export type Work<Value> = Generator<Statement[], Value, Result>

export function* step<Row>(statements: Statement[]): Work<Result<Row>> {
  return (yield statements) as Result<Row>
}

export interface Insert {
  readonly table: string
  /** An expression for each column. */
  readonly values: Readonly<Record<string, string>>
  /** What happens if the key is taken. With nothing to overwrite, the row stays as it is. */
  readonly conflict?: {
    readonly key: string
    readonly overwrite: readonly string[]
    /** Overwrites only the rows that meet this condition. It needs `returnsWrittenRows`. */
    readonly where?: string | undefined
  }
  /** Columns to return from each written row. It needs `returnsWrittenRows`. */
  readonly returning?: string | undefined
}

/** Reads, changes or (given neither `select` nor `set`) deletes rows that `where` finds by their primary key. */
export interface Keyed {
  readonly table: string
  readonly where: string
  readonly select?: string
  readonly set?: string
  readonly lock?: boolean
  /** Columns to return from each written row. It needs `returnsWrittenRows`. */
  readonly returning?: string
}

/** Updates and returns the first `:limit` unlocked rows of a query. The parameters of `set` are the same for all. */
export interface Claim {
  readonly table: string
  readonly selectIds: string
  readonly set: string
  readonly returning: string
}

export interface Index {
  readonly name: string
  readonly columns: string
  /** Rows whose column is null need no entry. */
  readonly sparse?: boolean
}

/** What differs between the databases' SQL. Templates name their parameters (`:queue`), and `:now` is the time. */
export interface Dialect {
  readonly types: { id: string; key: string; longKey: string; text: string }
  /** False where a transaction locks the whole database. */
  readonly locksRows: boolean
  /** One statement can write many rows, each under its own condition, and say which of them it wrote. */
  readonly returnsWrittenRows: boolean
  /** A subquery can jump through an index to the first value above that of the outer row. MySQL reads up to it. */
  readonly skipScans: boolean
  /** Quotes a table's name, with its schema if there is one. */
  table(name: string): string
  bind(template: string, params?: Params): Statement
  insert(insert: Insert, rows: readonly Params[]): Statement[]
  keyed(keyed: Keyed, rows: readonly Params[]): Statement[]
  /** Deletes rows by their `id` and `receipt`, where `keyed` would be slow for that. */
  deleteHeld?(table: string, rows: readonly Params[]): Statement[]
  /** Runs a SELECT once for each row of parameters. The results come together, in no particular order. */
  selectForEach(template: string, rows: readonly Params[]): Statement[]
  /** Runs a claim once for each row of parameters. Without it, a transaction reads the rows and then updates them. */
  claim?(claim: Claim, rows: readonly Params[]): Statement[]
  /** The hint to put after a table's name, where the planner must be told to use an index. */
  forceIndex?(name: string): string
  /** Makes a write also wake the workers of these queues when it commits. */
  announce?(write: Statement, queues: readonly string[]): Statement
  /** Lists the columns, as `name`, of a table that may not exist. */
  columnsOf(table: string): Statement
  createTable(name: string, columns: readonly string[], indexes: readonly Index[]): string[]
  /** Adds the columns that a table lacks, if any, and replaces an index unless that has been done. */
  alterTable(name: string, columns: readonly string[], index: Index, oldIndex: string): string[]
  /** An INSERT that leaves an existing row alone. */
  ignoreConflict(insertSql: string): string
  /** The statement that creates the configured schema. */
  readonly createSchema?: string | undefined
  /** Takes a lock against other processes that are creating the tables, and creates the schema. */
  beforeCreate?(): Work<void>
}

/** Runs one statement in a transaction that belongs to the caller. */
export type Execute = (statement: Statement) => unknown

/** Runs statements on one database. Work may be run again after a deadlock, so it is passed as a function. */
export interface Link {
  /** Atomically runs statements that do not depend on each other's results. */
  run<Row>(statements: () => Statement[]): Promise<Result<Row>>
  transact<Value>(work: () => Work<Value>, timeoutMs?: number): Promise<Value>
  /** If `client` is a connection of this database's client library, returns a function that runs statements on it. */
  adopt(client: object): Execute | undefined
  /** Postgres and MySQL: provides a link outside the app's pool, because open transactions may hold the whole pool. */
  withSpare?(use: (link: Link) => Promise<void>): Promise<void>
  /** SQLite: reads without waiting for a lock. Returns undefined if the database is locked. */
  peek?<Value>(work: () => Work<Value>): Value | undefined
  /** SQLite: the app has a transaction open on the shared handle, so what is written now may be rolled back. */
  inAppTransaction?(): boolean
  /**
   * Reports each notification's topic, or undefined if some may have been missed. Returns a function that stops
   * listening.
   */
  listen?(onTopic: (topic: string | undefined) => void): () => void
  close(): Promise<void>
}

/** A connection taken from a pool. */
export interface Session {
  /** When it was opened or last released, if that is known. */
  readonly usedAt: number | undefined
  execute(statement: Statement): Promise<Result>
  /** Starts a READ COMMITTED transaction. */
  begin(): Promise<unknown>
  release(): void
  destroy(): void
}

/** A pool of connections to Postgres or MySQL. */
export interface Server {
  readonly name: string
  acquire(): Promise<Session>
  isDeadlock(error: unknown): boolean
  /** Whether the server refused a connection because it has too many. */
  isFull(error: unknown): boolean
  /** Ends the pool, unless it belongs to the app. */
  end(): Promise<void>
}

export interface Database {
  readonly dialect: Dialect
  readonly link: Link
}

export const REQUEST_TIMEOUT_MS = 30_000
/** A paused Aurora Serverless takes 15 seconds to resume, and 30 or more after a day. */
export const CONNECT_TIMEOUT_MS = 45_000
