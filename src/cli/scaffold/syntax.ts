// The parts of a template that differ between TypeScript and CommonJS, or between tsconfigs.
import type { Style } from './style.ts'

export const fileExtension = ({ isCommonJs, extension }: Style): string => (isCommonJs ? extension || '.js' : '.ts')

/** Text that only TypeScript has. */
export const typed = (text: string, { isCommonJs }: Style): string => (isCommonJs ? '' : text)

export const override = ({ marksOverrides }: Style): string => (marksOverrides ? 'override ' : '')

export const variable = (name: string, { indexesWithBrackets }: Style): string =>
  indexesWithBrackets ? `process.env['${name}']` : `process.env.${name}`

/** `from` is a package, or a relative path with no extension. */
const specifier = (from: string, { extension }: Style) => `'${from}${from.startsWith('.') ? extension : ''}'`

export const importNames = (names: string, from: string, style: Style): string =>
  style.isCommonJs
    ? `const { ${names} } = require(${specifier(from, style)})\n`
    : `import { ${names} } from ${specifier(from, style)}\n`

export const importAll = (name: string, from: string, style: Style): string =>
  style.isCommonJs
    ? `const ${name} = require(${specifier(from, style)})\n`
    : `import * as ${name} from ${specifier(from, style)}\n`

export const importForEffect = (from: string, style: Style): string =>
  style.isCommonJs ? `require(${specifier(from, style)})\n` : `import ${specifier(from, style)}\n`

export const reExport = (name: string, from: string, style: Style): string =>
  style.isCommonJs
    ? `exports.${name} = require(${specifier(from, style)}).${name}\n`
    : `export { ${name} } from ${specifier(from, style)}\n`

/** A declaration, such as `class Name {}`, as the file's only export. */
export const exported = (name: string, declaration: string, { isCommonJs }: Style): string =>
  isCommonJs ? `${declaration}\n\nmodule.exports = { ${name} }\n` : `export ${declaration}\n`

export const exportDefault = ({ isCommonJs }: Style): string => (isCommonJs ? 'module.exports =' : 'export default')

/** Adds a line to an index in alphabetical order, as a formatter would. */
export function withExport(index: string, line: string): string {
  // Once `module.exports` has been replaced, adding to `exports` has no effect.
  const isReplaced = /^module\.exports\s*=/m.test(index)
  const next = !isReplaced && [...index.matchAll(/^(export \{ |exports\.)\w.*/gm)].find(([other]) => other > line)
  if (next) return index.slice(0, next.index) + line + index.slice(next.index)
  const newline = line.endsWith('\r\n') ? '\r\n' : '\n'
  return index + (/[^\n]$/.test(index) ? newline : '') + (isReplaced ? line.replace(/^exports/, 'module.$&') : line)
}
