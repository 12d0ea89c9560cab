local ffi = require("ffi")

---@param i integer
---@param j integer
---@return number
local function entry(i, j) return 1 / ((i + j) * (i + j + 1) * 0.5 + i + 1) end

---@param v ffi.cdata*
---@param between ffi.cdata*
---@param result ffi.cdata*
---@param size integer
local function times_both(v, between, result, size)
    for i = 0, size - 1 do
        local sum = 0
        for j = 0, size - 1 do sum = sum + entry(i, j) * v[j] end
        between[i] = sum
    end
    for i = 0, size - 1 do
        local sum = 0
        for j = 0, size - 1 do sum = sum + entry(j, i) * between[j] end
        result[i] = sum
    end
end

---@param size integer
---@return number
return function(size)
    local u, v, between = ffi.new("double[?]", size, 1), ffi.new("double[?]", size), ffi.new("double[?]", size)
    for _ = 1, 10 do
        times_both(u, between, v, size)
        times_both(v, between, u, size)
    end
    local uv, vv = 0, 0
    for i = 0, size - 1 do uv, vv = uv + u[i] * v[i], vv + v[i] * v[i] end
    return math.sqrt(uv / vv)
end
