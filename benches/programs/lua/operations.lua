-- The twins of the rows in `operations.bp` that mlua has a way to write. Bodies are Rust's, as
-- userdata. A vector crosses as three numbers, which is mlua's fastest way.
local work = {}

---@class Body
---@field health number
---@field push fun(self: Body, x: number, y: number, z: number): number
---@field heal fun(self: Body)
---@field advance fun(self: Body, delta: number)

---@param a integer
---@param b integer
---@return integer
function work.sum(a, b) return a + b end

local health = 0

---@param self Body
---@param damage number
---@param source Body
---@param y number
---@return boolean
function work.take_hit(self, damage, source, _, y, _)
    health = health - damage * y
    return not rawequal(source, self)
end

---@param line string
---@return integer
function work.hear(_, line) return #line end

---@param body Body
---@param delta number
function work.tick(body, delta) body:advance(delta) end

---@param body Body
---@param count integer
---@return number
function work.method(body, count)
    local total = 0
    for _ = 1, count do total = total + body:push(1, 2, 3) end
    return total
end

---@param body Body
---@param count integer
---@return number
function work.runtime(body, count)
    for _ = 1, count do body:heal() end
    return body.health
end

---@param count integer
---@param natives {with_bonus: fun(score: integer): integer}
---@return number
function work.context(_, count, natives)
    local total, with_bonus = 0, natives.with_bonus
    for call = 0, count - 1 do total = total + with_bonus(call) end
    return total
end

---@param count integer
---@param natives {bytes: fun(line: string): integer}
---@return number
function work.text(_, count, natives)
    local total, bytes = 0, natives.bytes
    for _ = 1, count do total = total + bytes("halt, who goes there") end
    return total
end

return work
