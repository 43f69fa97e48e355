import { entrant } from './entrants.ts'
import { byConstruct, byEsbuild, here, inOneFile } from './lambda/bundles.ts'
import { cold, warm, warmWorker } from './lambda/entrants.ts'
import { SERVERS } from './servers.ts'

/** Quayside against its peers. Each peer is `[label, contender, target, its own settings]`. */
function race(name, title, { unit = 'jobs/s', own = 'quayside', ...settings }, peers) {
  const [driver] = name.split('-')
  const others = peers.map(([label, contender, target, more]) => ({
    label,
    target,
    ceiling: more?.ceiling,
    measure: entrant(driver, contender, { ...settings, ...more }),
  }))
  return { name, title, unit, entrants: [{ label: 'Quayside', measure: entrant(driver, own, settings) }, ...others] }
}

const push = (jobs) => ({ task: 'push', jobs })
const drain = (jobs) => ({ task: 'drain', jobs })
const endToEnd = (kind, jobs, unit = 'jobs/s') => ({ task: 'endToEnd', jobs, unit, options: { kind } })
const pickup = { task: 'pickup', jobs: 300, unit: 'ms' }
/** bunqueue runs SQLite with `synchronous = NORMAL`, so Quayside meets it with the same. */
const normal = (settings) => ({ ...settings, options: { synchronous: 'normal' } })
/** Quayside's default should cost at most a third of the speed. */
const full = ['Quayside, synchronous = FULL', 'quayside', undefined, { options: {}, ceiling: 1.5 }]
const buffered = (options = {}) => ({ options: { ...options, durable: false } })

/** A job in a larger bulk should never cost 1.2 times what it does in a bulk of 100. */
const bulkSizes = (driver) => ({
  name: `${driver}-bulk-size`,
  title: `Bulk size, ${driver}`,
  unit: 'jobs/s',
  entrants: [100, 1000, 5000, 50_000].map((bulk) => ({
    label: `${bulk.toLocaleString('en')} a call`,
    ceiling: bulk === 100 ? undefined : 1.2,
    measure: entrant(driver, 'quayside', {
      ...push(driver === 'sqs' && bulk < 5000 ? 10_000 : driver === 'sqs' ? 50_000 : 100_000),
      bulk,
    }),
  })),
})

/** A reserve should cost the same whatever the backlog, and however many tenants it belongs to. */
const reserveCost = (driver) => ({
  name: `${driver}-reserve`,
  title: `A reserve, ${driver}`,
  unit: 'ms',
  entrants: [
    ['3,000 jobs of 10 tenants', 3000, { tenants: 10 }],
    ['300,000 jobs of 10 tenants', 300_000, { tenants: 10 }],
    ['300,000 jobs of 10,000 tenants', 300_000, { tenants: 10_000 }],
    ['10 busy tenants, and 9,990 with a delayed job', 300_000, { tenants: 10, idle: 9990 }],
  ].map(([label, jobs, options], index) => ({
    label,
    ceiling: index === 0 ? undefined : 1.5,
    measure: entrant(driver, 'quayside-lanes', { task: 'reserve', jobs, options }),
  })),
})

/** One job at a time shows what each reserve costs. Use it with `--against`. */
function oneByOne(driver) {
  const settings = { ...drain(3000), concurrency: 1 }
  const title = `Drain one job at a time, ${driver}`
  return race(`${driver}-one-by-one`, title, driver === 'sqlite' ? normal(settings) : settings, [])
}

const streamDelay = (driver) => ({
  name: `${driver}-stream`,
  title: `A token to another process, ${driver}`,
  unit: 'ms',
  entrants: [
    {
      label: 'Quayside',
      most: 300,
      measure: entrant(driver, 'quayside', { task: 'stream', jobs: 500, options: { kind: 'streaming' } }),
    },
  ],
})

const POWERTOOLS = here('powertools-idempotency.js')

/** A cold start is quick and varies much, so it is measured eight times for each run. */
const coldStart = (name, title, measure, target, others = []) => ({
  name,
  title,
  unit: 'ms',
  repeats: 8,
  entrants: [
    { label: 'Quayside', measure },
    { label: 'Powertools batch + idempotency', target, measure: cold(() => POWERTOOLS) },
    ...others,
  ],
})

const FAIR_DRIVERS = ['memory', 'sqlite', 'postgres', 'mysql', 'redis']

const memoryUse = (driver) => ({
  name: `${driver}-memory`,
  title: `Peak memory of queue:work, ${driver}`,
  unit: 'MB',
  entrants: [
    {
      label: 'Quayside, a million jobs',
      most: 200,
      measure: entrant(driver, 'quayside', { task: 'memory', before: 'fill', jobs: 1_000_000 }),
    },
  ],
})

/** The plain job and its cold start. With `--against`, these must keep up with the other checkout. */
export const GUARDED = ['lambda-cold', 'lambda-cold-esbuild', 'lambda-warm', 'redis-drain']

/** The first entrant's advantage over another should be at least that one's `target`, and at most its `ceiling`. */
export const RACES = [
  race('sqs-send', 'SQS send', push(20_000), [
    ['sqs-producer', 'sqs-consumer', 10, { jobs: 2000 }],
    ['raw SDK', 'raw-sqs', 0.9],
  ]),
  race('sqs-drain', 'SQS drain', drain(20_000), [
    ['sqs-consumer, 50 consumers', 'sqs-consumer', 0.9, { concurrency: 50, options: { producers: 50 } }],
    ['sqs-consumer, one consumer', 'sqs-consumer', undefined, { concurrency: 1, jobs: 1000 }],
    ['raw SDK', 'raw-sqs', 0.9],
  ]),
  coldStart('lambda-cold', 'Lambda cold start', cold(byConstruct('queue.config.ts')), 5, [
    { label: 'the same, bundled', measure: cold(() => inOneFile(POWERTOOLS)) },
    { label: 'Powertools batch alone', measure: cold(() => here('powertools-batch.js')) },
  ]),
  coldStart('lambda-cold-esbuild', 'Cold start, bundled by esbuild', cold(byEsbuild('own-worker.ts')), 4),
  coldStart(
    'lambda-cold-workflow',
    "Cold start to a workflow's first step",
    cold(byConstruct('workflow.config.ts'), 'Flow'),
    1,
  ),
  coldStart('lambda-cold-dispatch', 'Cold start to a first dispatch', cold(byEsbuild('producer.ts')), 1),
  {
    name: 'lambda-warm',
    title: 'Lambda warm, for a record',
    unit: 'µs',
    entrants: [
      { label: 'Quayside', measure: warmWorker },
      { label: 'Powertools batch', target: 0.1, measure: warm('powertools-batch.js') },
    ],
  },
  race('sqlite-push', 'SQLite push', normal(push(100_000)), [
    full,
    ['bunqueue', 'bunqueue', 3],
    ['bunqueue, buffered', 'bunqueue', undefined, buffered()],
    ['raw node:sqlite', 'raw-sqlite', 0.5],
  ]),
  race('sqlite-drain', 'SQLite drain', normal(drain(20_000)), [full, ['bunqueue', 'bunqueue', 5]]),
  race('sqlite-server', 'SQLite push to a server', { ...normal(push(100_000)), own: 'quayside-http' }, [
    ['bunqueue', 'bunqueue', 2, { options: { overTcp: true } }],
    ['bunqueue, buffered', 'bunqueue', undefined, buffered({ overTcp: true })],
  ]),
  race('redis-push', 'Redis push', push(50_000), [
    ['BullMQ', 'bullmq', 3],
    ['raw RPUSH', 'raw-redis'],
  ]),
  race('redis-drain', 'Redis drain', drain(50_000), [
    ['BullMQ', 'bullmq', 2],
    ['BullMQ, 500 at a time', 'bullmq', 2, { concurrency: 500 }],
  ]),
  race('redis-pickup', 'Redis pickup', pickup, [['BullMQ', 'bullmq', 1]]),
  race('redis-batch', 'Redis batch of 1,000', { task: 'batch', jobs: 20_000 }, [['BullMQ flow', 'bullmq', 2]]),
  race('redis-unique', 'Redis unique jobs', endToEnd('unique', 30_000), [['BullMQ with deduplication', 'bullmq', 3]]),
  race('redis-chains', 'Redis chains of five', endToEnd('chain', 30_000), [['BullMQ flows', 'bullmq', 4]]),
  race('redis-tracked', 'Redis tracked jobs with results', endToEnd('tracked', 30_000), [
    ['BullMQ keeping completed jobs', 'bullmq', 2],
  ]),
  race('postgres-push', 'Postgres push', push(50_000), [
    ['graphile-worker', 'graphile-worker', 1.3],
    ['raw unnest', 'raw-postgres'],
  ]),
  race('postgres-drain', 'Postgres drain', drain(50_000), [['graphile-worker', 'graphile-worker', 1.2]]),
  race('postgres-pickup', 'Postgres pickup', pickup, [['graphile-worker', 'graphile-worker', 1]]),
  race('postgres-workflow', 'Postgres three-step workflow', endToEnd('workflow', 10_000, 'runs/s'), [
    ['DBOS', 'dbos', 5, { jobs: 2000 }],
    ['OpenWorkflow', 'openworkflow', 5, { jobs: 2000 }],
  ]),
  race('postgres-steps', 'Postgres job with three steps', endToEnd('steps', 5000, 'runs/s'), []),
  race(
    'postgres-notify',
    'Postgres notification to next step',
    { task: 'notify', jobs: 100, unit: 'ms', options: { kind: 'waiting' } },
    [['DBOS', 'dbos', 1]],
  ),
  race(
    'postgres-send',
    'Postgres message to next step',
    { task: 'notify', jobs: 100, unit: 'ms', options: { kind: 'receiving' } },
    [['DBOS', 'dbos', 1]],
  ),
  {
    name: 'postgres-tenants',
    title: 'Postgres, one active tenant of 200',
    unit: 'queries a job',
    entrants: [
      {
        label: 'Quayside',
        most: 10,
        measure: entrant('postgres', 'quayside-tenants', { task: 'trickle', jobs: 50, options: { tenants: 200 } }),
      },
    ],
  },
  race('mysql-drain', 'MySQL drain', drain(50_000), []),
  race('memory-drain', 'Memory drain', drain(100_000), []),
  ...['sqs', 'postgres'].map(streamDelay),
  ...FAIR_DRIVERS.map(oneByOne),
  ...FAIR_DRIVERS.map(reserveCost),
  ...Object.keys(SERVERS).map(bulkSizes),
  ...['sqlite', 'redis'].map(memoryUse),
]
