# Short windows, so that changes show within a minute. The services reload this file when it changes.
windows: {now: 4s, average: 1m}
annotations: {minInterval: 10s}
