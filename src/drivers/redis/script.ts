import { chunkWithin } from '../../support/collections.ts'

/** The version of the key layout and of the records. Raise it with any change that an older release would misread. */
export const FORMAT = 2
/** The format while `upgrade` is under way. It shuts out the workers of an older release too. */
export const UPGRADING = `${FORMAT} (upgrading)`
/** The error with which every other script refuses data that has to be upgraded first. */
export const NEEDS_UPGRADE = 'UPGRADE first'

/** Raise it when the arguments of a script change. Two releases may define their scripts on the same client. */
const REVISION = 1

/** A Lua script. */
export interface Script {
  /** The name of the method that ioredis defines for the script. */
  readonly command: string
  readonly lua: string
}

// Each script is given one key, `{prefix}:format`, and derives the others from it: so they share its hash slot.
const PRELUDE = `
local call = redis.call
-- The last argument says whether to begin with a write that changes nothing. Redis checks maxmemory only at a script's
-- first write, and lets a DEL pass. A replica refuses it, which shows a failover even when there is nothing to write.
if table.remove(ARGV) == '1' then call('DEL', KEYS[1] .. ':absent') end
local format = call('GET', KEYS[1])
local base = KEYS[1]:sub(1, -#'format' - 1)
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function callWith(command, key, values)
  if #values > 0 then return call(command, key, unpack(values)) end
end
`

const GUARD = `
if format ~= '${FORMAT}' then
  if format == '1' or format == '${UPGRADING}' then return redis.error_reply('${NEEDS_UPGRADE}') end
  if format then
    return redis.error_reply('FORMAT ' .. KEYS[1] .. ' is ' .. format .. ', but this release of Quayside reads format ' ..
      '${FORMAT}. Upgrade Quayside, or choose another prefix.')
  end
  call('SET', KEYS[1], ${FORMAT})
end
`

/** A script that runs on data of any format. */
export const unguardedScript = (name: string, ...parts: string[]): Script => ({
  command: `quayside${FORMAT}.${REVISION}:${name}`,
  lua: PRELUDE + parts.join(''),
})

export const script = (name: string, ...parts: string[]): Script => unguardedScript(name, GUARD, ...parts)

export const serverTime = script('time', 'return now')

/** It skips the prelude, so that nothing is written to a server that is then refused. As a script, it reaches our shard. */
export const serverInfo: Script = {
  command: 'quayside:info',
  lua: `
local function section(name)
  local text = redis.pcall('INFO', name)
  return type(text) == 'string' and text or ''
end
return section('memory') .. section('persistence')`,
}

/** The most entries that one script handles, so that none holds the server for more than milliseconds. */
export const CHUNK_ENTRIES = 1000
const CHUNK_CHARACTERS = 1024 * 1024

/** Splits entries into chunks that each fit one script. */
export const chunkBySize = <T>(entries: readonly T[], sizeOf: (entry: T) => number): T[][] =>
  chunkWithin(entries, CHUNK_ENTRIES, CHUNK_CHARACTERS, sizeOf)

/** Prefixes a string with its length in three digits, so that it needs no escaping. */
export const counted = (text: string): string => String(text.length).padStart(3, '0') + text

/** Reads what `counted` wrote at `start`, and returns it with the position after it. */
export function readCounted(record: string, start: number): [text: string, end: number] {
  const end = start + 3 + Number(record.slice(start, start + 3))
  return [record.slice(start + 3, end), end]
}
