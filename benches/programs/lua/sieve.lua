local ffi = require("ffi")

---@param size integer
---@return integer
return function(size)
    local composite = ffi.new("uint8_t[?]", size + 1)
    local primes = 0
    for n = 2, size do
        if composite[n] == 0 then
            primes = primes + 1
            for multiple = n * n, size, n do composite[multiple] = 1 end
        end
    end
    return primes
end
