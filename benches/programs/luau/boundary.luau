local work = {}

function work.add(a: number, b: number): number return a + b end

function work.call_native(add: (number, number) -> number, count: number): number
    local sum = 0
    for i = 0, count - 1 do sum = add(sum, i) end
    return sum
end

type Mover = { x: number, y: number, speed_x: number, speed_y: number, drag: number, weight: number, frames: number }

-- Luau has no FFI, so these are the fields of mlua's userdata.
function work.tick(mover: Mover, delta: number)
    local keep = 1 - mover.drag * delta
    local speedX, speedY = mover.speed_x * keep, mover.speed_y * keep - mover.weight * delta
    mover.speed_x, mover.speed_y = speedX, speedY
    mover.x += speedX * delta
    mover.y += speedY * delta
    mover.frames += 1
end

local events: { thread }, tally = {}, { total = 0 }

local function count(step: number)
    local own = 0
    while true do
        coroutine.yield()
        own += step
        tally.total += own
    end
end

function work.start_events(size: number)
    for step = 1, size do
        events[step] = coroutine.create(count)
        coroutine.resume(events[step], step)
    end
end

-- The scheduler is in Luau too, so that a resumption does not pay for mlua.
function work.resume_events(): number
    for _, event in events do coroutine.resume(event) end
    return tally.total
end

return work
