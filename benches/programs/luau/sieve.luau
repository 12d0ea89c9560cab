return function(size: number): number
    local composite, primes = buffer.create(size + 1), 0
    for n = 2, size do
        if buffer.readu8(composite, n) == 0 then
            primes += 1
            for multiple = n * n, size, n do buffer.writeu8(composite, multiple, 1) end
        end
    end
    return primes
end
