import {
  type Claim,
  type Dialect,
  type Insert,
  type Keyed,
  type Param,
  type Params,
  type Statement,
  step,
} from '../sql.ts'
import {
  alterWithIndex,
  createWithIndexes,
  expressionsOf,
  fill,
  ignoreConflict,
  insertInto,
  keyedSql,
  onConflict,
  quote,
} from '../templates.ts'

export const CHANNEL = 'quayside'

// `now()` cannot be used, because it stays the same throughout the caller's transaction.
const NOW = "floor(date_part('epoch', statement_timestamp()) * 1000)::bigint"
const KEY = 'TEXT COLLATE "C"'
const CREATION_LOCK = 7_177_593_751

const typeOf = (value: Param | undefined) => (typeof value === 'number' ? 'bigint' : 'text')

/** Keys and JSON never contain this character. */
const SEPARATOR = '\x1f'

const toElement = (value: Param) => (typeof value === 'string' ? `"${value.replace(/["\\]/g, '\\$&')}"` : value)

const toArray = (values: readonly Param[]) => `{${values.map(toElement).join()}}`

/** The SQL and the parameter of an array. Texts are joined where possible, since escaping JSON is slow at both ends. */
function arrayOf(values: readonly Param[], position: number): { sql: string; param: string } {
  const type = typeOf(values[0])
  // Splitting a lone empty text would give no element.
  const isLoneEmpty = values.length === 1 && values[0] === ''
  const canJoin = type === 'text' && !isLoneEmpty && !values.some((value) => String(value).includes(SEPARATOR))
  return canJoin
    ? { sql: `string_to_array($${position}::text, chr(31))`, param: values.join(SEPARATOR) }
    : { sql: `$${position}::text::${type}[]`, param: toArray(values) }
}

const returningOf = ({ returning }: Insert | Keyed) => (returning ? ` RETURNING ${returning}` : '')

function bind(template: string, values: Params = {}): Statement {
  const params: Param[] = []
  const sql = fill(template, (name) =>
    name === 'now' ? NOW : `$${params.push(values[name] as Param)}::${typeOf(values[name])}`,
  )
  return { sql, params }
}

/**
 * One statement for any number of rows, with an array for each column. The subqueries hide the arrays' lengths, or the
 * planner would scan a whole table to match a few hundred keys.
 */
function forRows(rows: readonly Params[], template: (source: string) => string): Statement[] {
  const [first] = rows
  if (!first) return []
  const names = Object.keys(first)
  const arrays = names.map((name, index) =>
    arrayOf(
      rows.map((row) => row[name] as Param),
      index + 1,
    ),
  )
  const source = `unnest(${arrays.map(({ sql }) => `(SELECT ${sql})`).join(', ')}) AS given (${names.map((name) => `_${name}`).join(', ')})`
  const sql = fill(template(source), (name) => (name === 'now' ? `(SELECT ${NOW})` : `_${name}`))
  return [{ sql, params: arrays.map(({ param }) => param) }]
}

/** As `forRows`, for a write or a read by key. A single row needs no arrays, and is planned in half the time. */
const forKeys = (rows: readonly Params[], template: (source?: string) => string): Statement[] =>
  rows.length === 1 ? [bind(template(), rows[0])] : forRows(rows, template)

function claim({ table, set, selectIds, returning }: Claim, rows: readonly Params[]): Statement[] {
  const [first = {}] = rows
  // Hiding the limit in a subquery keeps the planner on the index, even when its statistics predate a burst of jobs.
  const oldest = `${selectIds} LIMIT (SELECT :limit) FOR UPDATE SKIP LOCKED`
  const update = (assignments: string, ids: string) =>
    `UPDATE ${table} SET ${assignments} WHERE id = ANY (ARRAY(${ids})) RETURNING ${returning}`
  if (rows.length === 1) return [bind(update(set, oldest), first)]
  const assignments = fill(set, (name) => (name === 'now' ? NOW : String(Number(first[name]))))
  // The total lowers the estimated cost. With a large backlog, Postgres would otherwise compile the statement each time.
  const total = rows.reduce((sum, { limit }) => sum + Number(limit), 0)
  return forRows(rows, (source) =>
    update(assignments, `SELECT found.id FROM ${source}, LATERAL (${oldest}) AS found LIMIT ${total}`),
  )
}

/**
 * A queue is often empty when its statistics are taken, and the planner would then join by comparing every row with
 * every key. `IS TRUE` keeps it from making a join of this, so it hashes the keys.
 */
const deleteHeld = (table: string, rows: readonly Params[]) =>
  forKeys(rows, (source) =>
    source
      ? `DELETE FROM ${table} WHERE id = ANY (ARRAY(SELECT :id FROM ${source})) AND ((id, receipt) IN (SELECT :id, :receipt FROM ${source})) IS TRUE`
      : `DELETE FROM ${table} WHERE id = :id AND receipt = :receipt`,
  )

export function postgresDialect(schema: string | undefined): Dialect {
  const table = (name: string) => (schema ? `${quote(schema)}.${quote(name)}` : quote(name))
  const createSchema = schema && `CREATE SCHEMA IF NOT EXISTS ${quote(schema)}`
  return {
    types: { id: 'BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY', key: KEY, longKey: KEY, text: 'TEXT' },
    locksRows: true,
    returnsWrittenRows: true,
    skipScans: true,
    table,
    bind,
    insert: (insert, rows) =>
      forKeys(rows, (source) => {
        const values = source ? `SELECT ${expressionsOf(insert)} FROM ${source}` : `VALUES (${expressionsOf(insert)})`
        return onConflict(insert, `${insertInto(insert)} ${values}`) + returningOf(insert)
      }),
    keyed: (keyed, rows) =>
      forKeys(rows, (source) => keyedSql(keyed, source) + (keyed.lock ? ' FOR UPDATE' : returningOf(keyed))),
    selectForEach: (select, rows) =>
      forRows(rows, (source) => `SELECT found.* FROM ${source}, LATERAL (${select}) AS found`),
    claim,
    deleteHeld,
    announce: ({ sql, params }, topics) => ({
      sql: `WITH written AS (${sql}) SELECT pg_notify('${CHANNEL}', topic)::text FROM unnest($${params.length + 1}::text::text[]) AS topic`,
      params: [...params, toArray(topics)],
    }),
    columnsOf: (name) =>
      bind('SELECT attname AS name FROM pg_attribute WHERE attrelid = to_regclass(:table) AND attnum > 0', {
        table: table(name),
      }),
    createTable: (name, columns, indexes) => createWithIndexes(table(name), columns, indexes),
    alterTable: (name, columns, index, oldIndex) => alterWithIndex(table(name), columns, index, table(oldIndex)),
    ignoreConflict,
    createSchema,
    *beforeCreate() {
      yield [bind('SELECT pg_advisory_xact_lock(:key)', { key: CREATION_LOCK })]
      if (!schema || !createSchema) return
      // IF NOT EXISTS alone would demand the right to create schemas even when this one is there.
      const { rows } = yield* step([bind('SELECT 1 FROM pg_namespace WHERE nspname = :schema', { schema })])
      if (rows.length === 0) yield [{ sql: createSchema, params: [] }]
    },
  }
}
