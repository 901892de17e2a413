// Continuous audio playback from consecutive chunks. The next chunk is prefetched.

import { getElement } from "./dom.js";
import { sendRequest } from "./store.js";

const audioElement = getElement("audio");
// Identifies the active call of `playAudio`. A call whose token was replaced has been canceled.
let activeToken = null;

/**
 * Return whether playback is active, including while a chunk is loading.
 * @returns {boolean}
 */
export function isPlaying() {
  return activeToken !== null;
}

/** Stop any active playback. */
export function stopPlayback() {
  activeToken = null;
  audioElement.pause();
}

/**
 * Play a recorder's audio, replacing any active playback.
 * @param {number} recorderIndex
 * @param {number} start Seconds on the recorder's time axis.
 * @param {number} end No chunk is started at or after this time.
 * @param {function(number): void} onTimeUpdate Called repeatedly with the current time.
 * @returns {Promise<void>} Rejects if a chunk cannot be loaded or played.
 */
export async function playAudio(recorderIndex, start, end, onTimeUpdate) {
  stopPlayback();
  const token = Symbol("playback");
  activeToken = token;
  try {
    let chunkRequest = fetchChunk(recorderIndex, start);
    for (let chunkStart = start; chunkStart < end; chunkStart += audioElement.duration) {
      const chunk = await chunkRequest;
      if (activeToken !== token) return;
      URL.revokeObjectURL(audioElement.src);
      audioElement.src = URL.createObjectURL(chunk);
      await audioElement.play();
      chunkRequest = fetchChunk(recorderIndex, chunkStart + audioElement.duration);
      // A failed prefetch is reported only if playback reaches that chunk.
      chunkRequest.catch(() => {});
      audioElement.ontimeupdate = () => {
        if (activeToken === token) onTimeUpdate(chunkStart + audioElement.currentTime);
      };
      await new Promise(resolve => {
        audioElement.onended = resolve;
      });
    }
  } catch (error) {
    if (activeToken === token) throw error;
  } finally {
    if (activeToken === token) stopPlayback();
  }
}

async function fetchChunk(recorderIndex, start) {
  const response = await sendRequest("audio", { recorder_index: recorderIndex, start });
  return response.blob();
}
