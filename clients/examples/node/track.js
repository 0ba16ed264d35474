// Tracks an H.264 or H.265 MP4 file, sent as it is, and prints a line of JSON for each frame.
// Usage: npm install, and then: node track.js HOST:PORT clip.mp4
const fs = require("node:fs");
const path = require("node:path");
const { Readable } = require("node:stream");
const grpc = require("@grpc/grpc-js");
const { loadSync } = require("@grpc/proto-loader");
const { createFile, MP4BoxBuffer } = require("mp4box");

const PROTO = path.join(__dirname, "../../../protos/motserve/v1/tracker.proto");

// The stream's requests: `open`, and then a frame for each packet of the file, in the file's order.
function* requests(file) {
  const bytes = fs.readFileSync(file);
  const mp4 = createFile();
  mp4.appendBuffer(MP4BoxBuffer.fromArrayBuffer(new Uint8Array(bytes).buffer, 0));
  const samples = mp4.getTrackSamplesInfo(mp4.getInfo().videoTracks[0].id);
  const { avcC, hvcC } = samples[0].description;
  const record = avcC ?? hvcC;
  if (!record) throw new Error(`${file} is neither H.264 nor H.265`);
  const configuration = bytes.subarray(record.start + record.hdr_size, record.start + record.size);

  yield { open: { name: path.basename(file), omitCheckpoints: true } };
  for (const sample of samples) {
    const video = {
      codec: avcC ? "VIDEO_CODEC_H264" : "VIDEO_CODEC_H265",
      data: bytes.subarray(sample.offset, sample.offset + sample.size),
      configuration: sample === samples[0] ? configuration : undefined,
      displayOrder: sample.cts,
    };
    yield { frame: { sequence: sample.number, captureTimeSeconds: sample.cts / sample.timescale, video } };
  }
}

function fail(error) {
  console.error(`error: ${error.message}`);
  process.exit(1);
}

const [address, file] = process.argv.slice(2);
if (!file) fail(new Error("usage: node track.js HOST:PORT clip.mp4"));
const { TrackerService } = grpc.loadPackageDefinition(loadSync(PROTO, { longs: Number, arrays: true })).motserve.v1;
const call = new TrackerService(address, grpc.credentials.createInsecure()).track();

let frame = 0;
call.on("error", fail).on("data", ({ answer }) => {
  if (!answer) return; // `opened`
  frame += 1; // Answers come in the order of display.
  const { ids = [], boxesPixels = [] } = answer.tracks ?? {};
  const tracks = ids.map((id, row) => ({ id, box: boxesPixels.slice(4 * row, 4 * row + 4) }));
  console.log(JSON.stringify({ frame, tracks, error: answer.error?.message }));
});
// The pipe follows the server's flow control, and its end makes the server answer the pictures that it holds back.
Readable.from(requests(file)).on("error", fail).pipe(call);
