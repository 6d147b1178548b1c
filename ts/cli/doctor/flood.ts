/** Far more than a pipe holds, with every value of a byte, and no run that could be lost unnoticed. */
export function flood(): Buffer {
  const words = Uint32Array.from({ length: 1 << 20 }, (_, index) => Math.imul(index, 0x9e37_79b1))
  return Buffer.from(words.buffer)
}
