local WEAPON, POTION = 0, 2

local Bag = {}
Bag.__index = Bag

function Bag:weight()
    local total = 0
    for _, stack in ipairs(self.stacks) do total = total + stack.item.weight * stack.count end
    return total
end

function Bag:count_of(id)
    local total = 0
    for _, stack in ipairs(self.stacks) do
        if stack.item.id == id then total = total + stack.count end
    end
    return total
end

function Bag:add(found, count)
    for _, stack in ipairs(self.stacks) do
        if stack.item.id == found.id and stack.count + count <= found.limit then
            stack.count = stack.count + count
            return
        end
    end
    table.insert(self.stacks, { item = found, count = count })
end

function Bag:use(id)
    local stacks = self.stacks
    for _, stack in ipairs(stacks) do
        if stack.item.id == id then
            stack.count = stack.count - 1
            break
        end
    end
    for index = #stacks, 1, -1 do
        if stacks[index].count == 0 then table.remove(stacks, index) end
    end
end

function Bag:best_weapon()
    local best
    for _, stack in ipairs(self.stacks) do
        if stack.item.kind == WEAPON and (not best or stack.item.value > best.item.value) then best = stack end
    end
    return best
end

function Bag:first_potion()
    for _, stack in ipairs(self.stacks) do
        if stack.item.kind == POTION then return stack end
    end
end

-- The position breaks ties, since `table.sort` is not stable.
function Bag:lighten()
    local stacks = self.stacks
    for index, stack in ipairs(stacks) do stack.key = index - 1000 * math.floor(stack.item.value * 1000 / stack.item.weight) end
    table.sort(stacks, function(left, right) return left.key < right.key end)
    local price = 0
    for index = #stacks, math.floor(#stacks / 2) + 1, -1 do
        price = price + stacks[index].item.value * stacks[index].count
        stacks[index] = nil
    end
    return price
end

---@param size integer
---@return integer
return function(size)
    local items, bags = {}, {}
    for number = 0, 39 do
        items[number + 1] = { id = "item_" .. number, kind = number % 4, weight = 1 + number % 7, value = 5 + number * 13 % 50, limit = 3 + number % 4 * 5 }
    end
    for number = 1, 20 do bags[number] = setmetatable({ stacks = {} }, Bag) end
    local seed, total = 1, 0
    for turn = 0, size - 1 do
        seed = seed * 16807 % 2147483647
        local own = bags[turn % 20 + 1]
        own:add(items[seed % 40 + 1], 1 + seed % 3)
        total = total + own:count_of(items[seed % 37 + 1].id)
        local best = own:best_weapon()
        if best then total = total + best.item.value end
        local drink = own:first_potion()
        if drink then own:use(drink.item.id) end
        if own:weight() > 400 then total = total + own:lighten() end
    end
    return total
end
