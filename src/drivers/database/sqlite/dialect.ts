import type { Clock } from '../../../support/clock.ts'
import type { Dialect, Params, Statement } from '../sql.ts'
import {
  alterWithIndex,
  createWithIndexes,
  expressionsOf,
  ignoreConflict,
  inGroups,
  insertInto,
  keyedSql,
  onConflict,
  type Positional,
  positional,
  quote,
} from '../templates.ts'

export function sqliteDialect(clock: Clock): Dialect {
  // SQLite compiles a statement again at each run if its LIMIT is a bare parameter.
  const compile = positional({ limit: 'CAST(? AS INTEGER)' })
  const withValues = ({ sql, names }: Positional, params: Params, now: number): Statement => ({
    sql,
    params: names.map((name) => params[name] ?? now),
  })
  function forEach(template: string, rows: readonly Params[]): Statement[] {
    const compiled = compile(template)
    const now = clock.now()
    return rows.map((row) => withValues(compiled, row, now))
  }
  return {
    types: { id: 'INTEGER PRIMARY KEY', key: 'TEXT', longKey: 'TEXT', text: 'TEXT' },
    locksRows: false,
    returnsWrittenRows: false,
    skipScans: true,
    table: quote,
    bind: (template, params = {}) => withValues(compile(template), params, clock.now()),
    insert(insert, rows) {
      const toSql = (tuples: string[]) => onConflict(insert, `${insertInto(insert)} VALUES ${tuples.join(', ')}`)
      return inGroups(rows, compile(`(${expressionsOf(insert)})`), toSql, clock.now())
    },
    keyed: (keyed, rows) => forEach(keyedSql(keyed), rows),
    selectForEach: forEach,
    columnsOf: (table) => ({ sql: 'SELECT name FROM pragma_table_info(?)', params: [table] }),
    createTable: (name, columns, indexes) => createWithIndexes(quote(name), columns, indexes),
    alterTable: (name, columns, index, oldIndex) => alterWithIndex(quote(name), columns, index, quote(oldIndex)),
    ignoreConflict,
  }
}
