local function entry(i: number, j: number): number
    return 1 / ((i + j - 2) * (i + j - 1) * 0.5 + i)
end

local function timesBoth(v: { number }, between: { number }, result: { number }, size: number)
    for i = 1, size do
        local sum = 0
        for j = 1, size do sum += entry(i, j) * v[j] end
        between[i] = sum
    end
    for i = 1, size do
        local sum = 0
        for j = 1, size do sum += entry(j, i) * between[j] end
        result[i] = sum
    end
end

return function(size: number): number
    local u, v, between = table.create(size, 1), table.create(size, 0), table.create(size, 0)
    for _ = 1, 10 do
        timesBoth(u, between, v, size)
        timesBoth(v, between, u, size)
    end
    local uv, vv = 0, 0
    for i, x in v do uv += u[i] * x; vv += x * x end
    return math.sqrt(uv / vv)
end
