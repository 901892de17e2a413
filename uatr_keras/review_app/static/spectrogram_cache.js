// A first-in, first-out cache of spectrogram images, which allows prefetching.

import { sendRequest, survey } from "./store.js";

const MAX_CACHE_SIZE = 60;
const cache = new Map();

/**
 * Return the spectrogram of `view`, from the cache if possible. Failures are not cached.
 * @param {View} view
 * @returns {Promise<{view: View, image: ImageBitmap}>}
 */
export function loadSpectrogram(view) {
  const key = JSON.stringify([survey.resultsVersion, view]);
  if (!cache.has(key)) {
    const request = fetchSpectrogram(view);
    request.catch(() => cache.delete(key));
    cache.set(key, request);
    if (cache.size > MAX_CACHE_SIZE) cache.delete(cache.keys().next().value);
  }
  return cache.get(key);
}

async function fetchSpectrogram(view) {
  const response = await sendRequest("spectrogram", {
    recorder_index: view.recorderIndex,
    start: view.start,
    end: view.end,
    low_hz: view.lowHz,
    high_hz: view.highHz,
  });
  return { view, image: await createImageBitmap(await response.blob()) };
}
