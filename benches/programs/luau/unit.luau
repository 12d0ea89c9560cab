Unit@ = {}
type Unit@ = { health: number, speed: number, items: { number } }
function Unit@.new(): Unit@
    return setmetatable({ health = 100, speed = 2.5, items = {} }, Unit@)
end
function Unit@.hurt(self: Unit@, amount: number, source: string): boolean
    local left = math.max(self.health - amount * 2, 0)
    if left == 0 and source ~= "fall" then
        print(`unit @ is killed by {source}`)
        return true
    end
    self.health = left
    return false
end
function Unit@.weigh(self: Unit@, other: Unit$): number
    local total = 0
    for index, item in self.items do
        if item % 2 == 0 then total += item * self.speed else total -= index end
    end
    while total > 100 and not other:hurt(1, "weight") do
        total = total / 2 + other.speed
    end
    table.insert(self.items, self.health + @)
    return total
end
