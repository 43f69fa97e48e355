import { UsageError } from '../support/errors.ts'
import { editDistance, is, type Rule, rule } from '../support/options.ts'
import { FOREIGN_METHODS, FOREIGN_STATICS, type ForeignMember } from './foreign-members.ts'
import type { AnyJob, JobClass } from './job.ts'
import { classOf, definitionOf, isDefinition, lineageOf, makeJob, middlewareRule, sourceOf } from './job-class.ts'
import { checkStatics, STATICS } from './policy.ts'

// JavaScript accepts any member on a class, so a setting with the wrong name or in the wrong place would do nothing.
// Such a member is refused, unless its value or its use shows that it is the class's own.

const RULES: Readonly<Record<string, Rule>> = STATICS
const SETTINGS = Object.keys(RULES)

const idRule = rule('', (value) => is.function.test(value) || is.text.test(value))

/** The methods that Quayside calls, each with what a static of that name would hold if it were meant as the method. */
const METHODS = new Map([
  ['handle', is.function],
  ['failed', is.function],
  [
    'middleware',
    rule('', (value) => is.function.test(value) || (middlewareRule.test(value) && Object(value).length > 0)),
  ],
  ['uniqueId', idRule],
  ['debounceId', idRule],
])

/** Every class or job has these. Looking for misspellings among them would only slow a cold start. */
const ALWAYS_THERE = new Set(['length', 'name', 'prototype', 'constructor', 'data'])

/** What other queues call a setting. */
const ALIASES = new Map(
  Object.entries({
    tries: 'retry retries maxRetries attempts maxAttempts maxTries retryLimit',
    retryFor: 'retryUntil',
    backoff: 'retryDelay',
    timeout: 'timeoutSeconds',
    queue: 'queueName onQueue',
    connection: 'connectionName onConnection',
    encrypted: 'encrypt encryption isEncrypted shouldBeEncrypted',
    unique: 'isUnique shouldBeUnique',
    uniqueUntilProcessing: 'shouldBeUniqueUntilProcessing',
    debounceFor: 'debounce',
    tracked: 'track',
    expiresAfter: 'expires expiresIn',
  }).flatMap(([setting, aliases]) => aliases.split(' ').map((alias) => [simplify(alias), setting])),
)

/** Settings that act at dispatch. A producer that has only a definition cannot see them on its subclass. */
const DISPATCH_SETTINGS = /^(queue|connection|priority|unique|debounce|encrypted|afterCommit|tracked|tags)/

/** Settings that are easily written as methods, as most of them are in Laravel. */
const METHOD_LIKE = new Set(['handleMany', 'tries', 'backoff', 'retryUntil', 'uniqueFor', 'tags'])

/** A field that is given a literal or a constant, as it is written or as a compiler rewrites it. */
const FIELD = /(?<!(?:const|let|var|static) )\b([a-z]\w*)(?: ?=|",) ?(?:[1-9'"`[A-Z]|true|!0|exponential)/g

// Looking for misspellings is slow, so a class that has passed is not looked at again.
const passedClasses = new WeakSet<JobClass>()
const passedSources = new WeakSet<JobClass>()
const passedFields = new WeakSet<JobClass>()

/** Refuses a class that has an invalid setting, or one that would be ignored. */
export function checkClass(Class: JobClass, name: string): void {
  checkStatics(Class, name)
  if (passedClasses.has(Class)) return
  const problemsIn = (Owner: JobClass) => [
    ...membersOf(Owner).map((member) => staticProblem({ Class, name, Owner }, member)),
    ...membersOf(Owner.prototype).map((member) => memberProblem({ Class, name, Owner }, member)),
  ]
  refuse([...lineageOf(Class).flatMap(problemsIn), ...definitionProblems(Class, name), ...unusedSettings(Class, name)])
  passedClasses.add(Class)
}

/** Refuses a job whose fields are meant as settings, or that has no code. Fields exist only once it is constructed. */
export function checkFields(job: AnyJob, name: string): void {
  const Class = classOf(job)
  if (passedFields.has(Class)) return
  refuse([...fieldProblems(job, name), ...codeProblems(job, name)])
  if (typeof job.handle !== 'function' && !Class.handleMany) {
    throw new UsageError(
      `${name} cannot run. Give it a handle() method or a static handleMany(), or use defineJob() if its code is elsewhere.`,
    )
  }
  passedFields.add(Class)
}

/**
 * Checks a class's fields before it has any job. That means constructing it, which may have side effects, so it is done
 * only if the class's source gives a plain value to a name that looks like a setting.
 */
export function checkFieldsEarly(Class: JobClass, name: string): void {
  if (passedSources.has(Class)) return
  const looksSet = (Owner: JobClass) =>
    [...sourceOf(Owner).matchAll(FIELD)].some(([, key = '']) => unsetSettingLike({ Class, name, Owner }, key))
  const job = lineageOf(Class).some(looksSet) && tryToMake(Class)
  if (job) refuse(fieldProblems(job, name))
  passedSources.add(Class)
}

/** A constructor that needs real arguments has its fields checked when its first job is dispatched or run. */
function tryToMake(Class: JobClass): AnyJob | undefined {
  try {
    return makeJob(Class, {})
  } catch {
    return undefined
  }
}

function refuse(problems: readonly (string | undefined)[]): void {
  const found = problems.filter((problem) => problem !== undefined)
  if (found.length > 0) throw new UsageError(found.join(' '))
}

function fieldProblems(job: AnyJob, name: string): (string | undefined)[] {
  const Class = classOf(job)
  const ownerOf = (key: string) => lineageOf(Class).findLast((it) => sourceOf(it).includes(key)) ?? Class
  return membersOf(job)
    .filter(([key, { value }]) => value !== Object(job.data)[key])
    .map((member) => memberProblem({ Class, name, Owner: ownerOf(member[0]) }, member))
}

/** Code that would run without an error, and yet not do what it says. */
function codeProblems(job: AnyJob, name: string): (string | undefined)[] {
  const isGenerator = /GeneratorFunction/.test(Object.prototype.toString.call(job.handle))
  const sources = 'runId' in job ? '' : lineageOf(classOf(job)).map(sourceOf).join()
  const lacksRunId =
    /\bthis\.runId\b/.test(sources) && !/\brunId ?(\?\?|\|\|)?=[^=]/.test(sources.replace(/(const|let|var) runId/g, ''))
  return [
    isGenerator
      ? `${name}.handle() is a generator, so its code would never run. Remove the *, and use writeStream() for yield.`
      : undefined,
    lacksRunId
      ? `${name} reads this.runId, which only a workflow has. Use this.id, or declare the field if it is your own.`
      : undefined,
  ]
}

function definitionProblems(Class: JobClass, name: string): string[] {
  const definition = definitionOf(Class)
  if (!definition || Class.jobName !== definition.jobName) return []
  const differs = (own: object, defined: object) => (key: string) =>
    !process.getBuiltinModule('node:util').isDeepStrictEqual(Reflect.get(own, key), Reflect.get(defined, key))
  return [
    ...SETTINGS.filter((key) => DISPATCH_SETTINGS.test(key)).filter(differs(Class, definition)),
    ...['uniqueId', 'debounceId'].filter(differs(Class.prototype, definition.prototype)),
  ].map(
    (key) =>
      `${name}.${key} is ignored by code that dispatches its definition. Move it to the settings of defineJob().`,
  )
}

/** A base class may hold these for those of its subclasses that use them, so only the class's own are looked at. */
function unusedSettings(Class: JobClass, name: string): (string | undefined)[] {
  const needs = (owner: object, key: string, setting: string, isSet = setting in Class) =>
    Object.hasOwn(owner, key) && Reflect.get(owner, key) !== undefined && !isSet && !calls(Class, key)
      ? `${name}.${key} does nothing by itself. Set "static ${setting}" too.`
      : undefined
  const isUnique = 'unique' in Class || 'uniqueUntilProcessing' in Class
  const methods = isDefinition(Class) ? {} : Class.prototype
  return [
    needs(Class, 'uniqueFor', 'unique', isUnique),
    needs(methods, 'uniqueId', 'unique', isUnique),
    needs(methods, 'debounceId', 'debounceFor'),
  ]
}

/** A job's class, and the class among it and its parents that declares the member in hand. */
interface Place {
  readonly Class: JobClass
  readonly name: string
  readonly Owner: JobClass
}

type Member = [key: string, descriptor: PropertyDescriptor]

// Names in capitals are constants, and those that start with an underscore are private by convention.
const membersOf = (owner: object): Member[] =>
  Object.entries(Object.getOwnPropertyDescriptors(owner)).filter(
    ([key]) => !ALWAYS_THERE.has(key) && /^[A-Z]?[a-z]/.test(key),
  )

const calls = (Class: JobClass, method: string) => lineageOf(Class).some((it) => sourceOf(it).includes(`.${method}(`))
const hasMethod = (Class: JobClass, key: string) => lineageOf(Class).some((it) => Object.hasOwn(it.prototype, key))

function staticProblem(place: Place, [key, { value, get }]: Member): string | undefined {
  const { Class, name } = place
  if (METHODS.has(key)) {
    if (!METHODS.get(key)?.test(value) || hasMethod(Class, key) || calls(Class, key)) return undefined
    return `${name}.${key} is ignored, because it is static. Write it as a method: ${key}() {…}`
  }
  const foreign = FOREIGN_STATICS.get(key) ?? FOREIGN_METHODS.get(key)
  if (foreign) return foreignProblem(place, key, value, foreign)
  const setting = unsetSettingLike(place, key)
  if (!setting || !(get || key === 'retryUntil' || mayBeMeantFor(setting, value))) return undefined
  return `${name}.${key} is not a setting, so it is ignored. ${adviceFor(key, setting)}`
}

function memberProblem(place: Place, [key, { value, get }]: Member): string | undefined {
  const { Class, name } = place
  const isMethod = typeof value === 'function'
  if (METHODS.has(key) || (isMethod && calls(Class, key))) return undefined
  const foreign = FOREIGN_METHODS.get(key)
  if (foreign) return foreignProblem(place, key, value, foreign)
  const method = isMethod && [...METHODS.keys()].slice(2).find((it) => isTypoOf(key, it))
  if (method && !hasMethod(Class, method)) return `${name}.${key}() is never called. Did you mean ${method}()?`
  const setting = unsetSettingLike(place, key)
  if (!setting) return undefined
  const isMeant = isMethod ? METHOD_LIKE.has(key) : get ? key === setting : mayBeMeantFor(setting, value)
  return isMeant ? `${name}.${key} is ignored, because settings are static. ${adviceFor(key, setting)}` : undefined
}

/** A member that the class reads is its own. So is one that a parent has, which other code may read on any subclass. */
function foreignProblem({ Class, name, Owner }: Place, key: string, value: unknown, { holds, advice }: ForeignMember) {
  const use = new RegExp(`\\.${key}\\b(?! ?=[^=])|\\b${key} ?[,}]`)
  const isInherited =
    Owner !== Class || key in Object.getPrototypeOf(Class) || key in Object.getPrototypeOf(Class.prototype)
  if (isInherited || !holds.test(value) || lineageOf(Class).some((it) => use.test(sourceOf(it)))) return undefined
  return `${name}.${key} is ignored, because Quayside has no such member. ${advice}, or rename it if it is your own.`
}

/** The setting that a member looks like. A class that has the real one beside it, or in a subclass, knows of both. */
function unsetSettingLike({ Class, Owner }: Place, key: string): string | undefined {
  const setting = SETTINGS.includes(key)
    ? key
    : (ALIASES.get(simplify(key)) ?? SETTINGS.find((it) => isTypoOf(key, it)))
  if (setting === undefined) return undefined
  const lineage = lineageOf(Class)
  return lineage.slice(0, lineage.indexOf(Owner) + 1).some((it) => Object.hasOwn(it, setting)) ? undefined : setting
}

/** A class often counts its own `attempts` from zero, or collects its own `tags` in an empty list. */
const mayBeMeantFor = (setting: string, value: unknown) =>
  Boolean(Array.isArray(value) ? value.length : value) && RULES[setting]?.test(value) === true

const adviceFor = (key: string, setting: string) =>
  `Write "static ${setting} = …"${key === 'retryUntil' ? ', in seconds from when the job is due' : ''}, or rename the member if it is your own.`

function simplify(key: string): string {
  return key.toLowerCase().replaceAll('_', '')
}

/** One letter is wrong, missing or extra, or two have changed places. */
function isTypoOf(key: string, name: string): boolean {
  const [typed, right] = [simplify(key), simplify(name)]
  if (Math.abs(typed.length - right.length) > 1) return false
  const distance = editDistance(typed, right)
  return distance <= 1 || (distance === 2 && [...typed].sort().join() === [...right].sort().join())
}
