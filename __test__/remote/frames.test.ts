import fc from 'fast-check'
import { FrameDecoder } from 'spawnkeep'
import { expect, test } from 'vitest'

test('any split of any frames gives their bytes', () => {
  const property = fc.property(
    fc.array(fc.uint8Array()),
    fc.integer({ min: 1, max: 50 }),
    fc.constantFrom('\n', '\r\n'),
    (frames, size, newline) => {
      const stream = [
        ...frames.map((frame) => Buffer.from(frame).toString('base64')),
        '!spawnkeep-complete!',
        '',
      ].join(newline)
      const decoder = new FrameDecoder()
      const chunks = stream.match(new RegExp(`[^]{1,${size}}`, 'g'))
      const decoded = chunks.map((chunk, index) =>
        decoder.push(index % 2 ? chunk : new TextEncoder().encode(chunk)),
      )
      decoder.finish()
      expect(Buffer.concat(decoded)).toEqual(Buffer.concat(frames))
    },
  )
  fc.assert(property, { seed: 1 })
})

test.for([
  ['QR==\n', /canonical/],
  ['é\n', /canonical/],
  ['QUJDRA==\n', /oversized.*3 bytes/],
  ['A'.repeat(99), /oversized/],
  ['END\nQQ==', /after the completion/],
  ['QQ=', /cut frame/],
  ['QQ==\n', /missing completion/],
])('%j is a BAD_FRAME, for good', ([text, message]) => {
  const decoder = new FrameDecoder({ completion: 'END', maxFrameBytes: 3 })
  const error = expect.objectContaining({ code: 'BAD_FRAME', message: expect.stringMatching(message) })
  expect(() => (decoder.push(text), decoder.finish())).toThrow(error)
  expect(() => decoder.finish()).toThrow(error)
})

test('the completion can be waived, but a cut frame cannot', () => {
  const decoder = new FrameDecoder()
  expect([decoder.push(''), decoder.push('aGk=\n')].join()).toBe(',hi')
  decoder.finish({ requireComplete: false })
  decoder.push('a')
  expect(() => decoder.finish({ requireComplete: false })).toThrow(/cut frame/)
})
